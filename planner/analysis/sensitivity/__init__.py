"""`compare --sensitivity`: how far each assumption moves a plan."""
