"""category_encoders: what its encoders take, and what they keep of the training rows."""
