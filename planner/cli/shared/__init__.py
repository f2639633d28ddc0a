"""Options and output steps that several commands share."""
