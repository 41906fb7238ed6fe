"""The attacks and their statistics, on arrays and data frames."""
