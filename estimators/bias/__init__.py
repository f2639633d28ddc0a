"""The normal distribution of biases, fitted to controls."""

from estimators.bias.fit import FITS, BiasFit, fit_bias

__all__ = ["FITS", "BiasFit", "fit_bias"]
