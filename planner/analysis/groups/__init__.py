"""What `estimate` and `bias` share: they answer for each group of a table."""
