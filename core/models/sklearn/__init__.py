"""scikit-learn, and estimators that follow its interface."""
