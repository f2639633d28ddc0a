"""The constants that change answers, each with the command that derives or checks it.

Tolerances and block sizes, which change only the last digits or the speed, stay with their code.
"""

# The Beta prior of the correlation of biases. Its median, 0.92, is near that of real networks.
# `python -m benchmarks.networks` prints their posteriors.
CORRELATION_PRIOR = (3.0, 0.5)

# Conventional levels of tests. `python -m benchmarks.conflict` shows what they cost and prevent.
# Below this p-value a family is in conflict, and the interval takes in the experiments' own.
CONFLICT_LEVEL = 0.01
# Below this p-value the interval starts to take in the experiments' own.
DOUBT_LEVEL = 0.05
# This many independent tests against the experiments go uncorrected for their number.
FREE_TESTS = 3
# Below this p-value repeated controls reject a stated correlation.
REJECTION_LEVEL = 0.01
# Below this p-value the controls' biases are reported not to be normal.
SHAPE_LEVEL = 0.01

# The fewest repeated controls that can show whether an interval misses once in twenty times.
MIN_REPEATS = 20

# For families that compete on estimated weights. They are set by simulation from the model alone:
# `python -m benchmarks.coverage --constants` shows the coverage at values on either side.
# The coefficient of Meier's correction.
WEIGHT_CORRECTION = 1.4
# Families' spreads are taken to differ only by what exceeds chance by this many SDs.
SHRINKAGE_MARGIN = 0.3
# A family starts to count as tiny, and counts as wholly so, when its precision has these
# coefficients of variation. At a large spread they go with 8 and with 3 degrees of freedom.
TINY_DOUBT = (0.5, 0.8)
# One family in this many, those of the least spread, count as equal to one another.
MANY_FAMILIES = 8

# The nonparametric method smooths the biases by this many times γ·n^(−1/5), and gives its fitted
# shape at most this many degrees of freedom. `python -m benchmarks.nonparametric` checks both.
BANDWIDTH = 1.5
MOST_FREEDOM = 15.0
