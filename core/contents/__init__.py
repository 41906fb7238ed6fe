"""Takes a model's file apart, and matches the table against what it holds."""
