"""What a key may do."""

from enum import StrEnum

from rowleak.core.options import Name, Request


class Scope(StrEnum):
    """No scope implies another."""

    READ = "read"
    SCORES = "scores"
    SUBMIT = "submit"
    ADMIN = "admin"


class KeyCreate(Request):
    name: Name
    scopes: set[Scope]
