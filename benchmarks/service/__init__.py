"""The service's speed and memory, measured through HTTP. Run on an otherwise idle machine."""
