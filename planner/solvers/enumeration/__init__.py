"""Exact search by branch and bound, and by dynamic programming."""
