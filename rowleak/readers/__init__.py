"""Readers of tables, model files and archives."""
