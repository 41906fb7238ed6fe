"""The leaves of scikit-learn's tree models."""
