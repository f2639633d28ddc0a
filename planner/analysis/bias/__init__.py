"""`bias`: the distribution of biases, from controls and benchmarks."""
