"""`effect`: one study's estimate, from its units."""
