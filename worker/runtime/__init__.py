"""What every job runs on: slots, attempts, heartbeats and supervision."""
