"""The questions that users ask, answered from scenarios, solvers and estimators."""
