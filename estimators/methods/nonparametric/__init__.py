"""The effect when biases need not be normal, and a check of whether they are."""
