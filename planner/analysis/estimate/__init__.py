"""`estimate`: the effect, from completed studies."""
