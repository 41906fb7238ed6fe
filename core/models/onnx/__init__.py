"""ONNX graphs of tabular classifiers and regressors."""
