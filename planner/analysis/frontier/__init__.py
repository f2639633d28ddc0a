"""`frontier`: the best plan at each budget."""
