"""What other questions add: benchmarks, controls that repeat, and the correlation of biases."""
