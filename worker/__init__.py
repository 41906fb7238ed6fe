"""The Celery worker and scheduler, and the confined child process that runs each job."""
