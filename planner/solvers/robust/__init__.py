"""One plan for several scenarios."""
