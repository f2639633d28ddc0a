"""`plan`: the best portfolio for a budget or a target."""
