"""A scenario as an optimisation problem: columns, costs, rules and the objective."""
