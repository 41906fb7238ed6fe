"""statsmodels: the results of linear and generalised linear models."""
