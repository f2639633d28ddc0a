"""One reader for each kind of table: candidates, plans, results, units and responses."""
