"""`survey`: the survey that gives the narrowest interval for a budget."""
