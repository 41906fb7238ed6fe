"""What the service keeps: the database, and the files in storage."""
