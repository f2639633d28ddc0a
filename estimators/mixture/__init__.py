"""Mixing distributions on a grid: maximum likelihood, a regularised fit, and profile limits."""

from estimators.mixture.fit import Mixture, npmle

__all__ = ["Mixture", "npmle"]
