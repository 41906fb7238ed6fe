"""R's rpart."""
