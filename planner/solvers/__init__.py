"""One problem in, one solution out, with a bound that proves how good it is."""
