"""The Celery worker and scheduler, and the limited child process that runs each audit."""
