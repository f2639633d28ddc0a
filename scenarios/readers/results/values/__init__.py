"""The estimate, SE and measure of each row, from whichever columns give them."""
