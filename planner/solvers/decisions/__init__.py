"""Plans for the greatest net value, and for several questions on one budget."""
