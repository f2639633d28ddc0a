"""What every command that plans has in common: settings, the search, scoring and words."""
