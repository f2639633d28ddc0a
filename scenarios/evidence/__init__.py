"""The one resolver of results: copies, families, pairs and questions."""
