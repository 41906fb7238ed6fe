"""Asking for a key. Apart from `keys`, so that opening the database builds no request's schema."""

from rowleak.core.options import Name, Request
from rowleak.schemas.keys import DEFAULT_PROJECT, Scope


class KeyCreate(Request):
    """A new key."""

    name: Name
    scopes: set[Scope]
    project: Name = DEFAULT_PROJECT
