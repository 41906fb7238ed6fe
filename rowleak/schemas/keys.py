"""What a key may do."""

from enum import StrEnum


class Scope(StrEnum):
    """No scope implies another."""

    READ = "read"
    SCORES = "scores"
    SUBMIT = "submit"
    ADMIN = "admin"
