"""Tables of results: their columns, their rows and their numbers."""
