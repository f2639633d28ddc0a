"""`simulate`: a plan run many times through the real estimator."""
