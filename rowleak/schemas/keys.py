"""What a key may do."""

from enum import StrEnum

from rowleak.core.options import Name, Request

# The project of the owner's key, and of any key that names none.
DEFAULT_PROJECT = "default"


class Scope(StrEnum):
    """No scope implies another."""

    READ = "read"
    SCORES = "scores"
    SUBMIT = "submit"
    ADMIN = "admin"


class KeyCreate(Request):
    """A new key."""

    name: Name
    scopes: set[Scope]
    project: Name = DEFAULT_PROJECT
