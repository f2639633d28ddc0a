"""Every way to estimate the effect, by name, with one shape of result."""

from estimators.methods.named import METHODS, Method, check_method, estimate_effect

__all__ = ["METHODS", "Method", "check_method", "estimate_effect"]
