"""`plan --stages 2`: buy a first part, look at its results, and then buy a second."""
