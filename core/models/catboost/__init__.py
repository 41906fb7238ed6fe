"""CatBoost: its models, the counts that they keep, and how they are trained again."""
