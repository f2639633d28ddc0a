"""A plan as report blocks, JSON and files."""
