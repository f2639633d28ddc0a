"""One family by itself: its sums, its regression, and the posterior of its spread."""
