"""What `compare`, `sensitivity` and `frontier` share: they make many plans."""
