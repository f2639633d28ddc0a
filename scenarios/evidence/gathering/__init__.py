"""From tables to resolved rows: their settings, their sites and the names of their questions."""
