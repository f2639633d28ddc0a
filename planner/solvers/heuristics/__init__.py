"""Searches that improve a plan and prove nothing."""
