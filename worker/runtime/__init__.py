"""A worker's slots, their heartbeats and their supervision."""
