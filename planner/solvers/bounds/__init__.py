"""Continuous relaxations, and the Lagrangian bound that they give."""
