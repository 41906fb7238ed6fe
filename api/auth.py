"""Who is calling, and what they may do."""

import secrets
from dataclasses import dataclass
from typing import Annotated, Any

from fastapi import Depends, Request, Security
from fastapi.security import HTTPBearer

from rowleak.backend import Backend
from rowleak.errors import AuthenticationError, ForbiddenError
from rowleak.schemas.keys import DEFAULT_PROJECT, Scope
from rowleak.store import keys


@dataclass(frozen=True)
class Caller:
    """The holder of a valid key."""

    key_id: str
    scopes: frozenset[Scope]
    project: str

    def check(self, scope: Scope) -> None:
        """Refuse a key without this scope."""
        if scope not in self.scopes:
            raise ForbiddenError(f"This key lacks the scope '{scope}'.")


class Authenticator:
    """Finds the caller behind a key."""

    def __init__(self, backend: Backend) -> None:
        self._database = backend.database
        self._owner_digest = keys.digest(backend.settings.owner_key())

    def by_digest(self, key_digest: str) -> Caller:
        """The caller, from their key's hash, which is what a browser session holds."""
        if secrets.compare_digest(key_digest, self._owner_digest):
            return Caller("owner", frozenset(Scope), DEFAULT_PROJECT)
        with self._database.read() as session:
            key = keys.find_valid(session, key_digest)
        if key is None:
            raise AuthenticationError("The key is unknown or has been revoked.")
        return Caller(key.id, frozenset(map(Scope, key.scopes)), key.project)

    def by_header(self, authorization: str) -> Caller:
        """The caller, from the value of an Authorization header."""
        scheme, _, key = authorization.partition(" ")
        if scheme.lower() != "bearer" or not key.strip():
            raise AuthenticationError("Send a key in the header 'Authorization: Bearer KEY'.")
        return self.by_digest(keys.digest(key.strip()))


async def _backend(request: Request) -> Backend:
    """Confined to the caller's project. Where there is no caller, to one that holds nothing."""
    backend: Backend = request.app.state.backend
    caller = getattr(request.state, "caller", None)
    return backend.within(caller.project if caller else "")


async def _caller(request: Request) -> Caller:
    """Found by the gate, before any of the body is read."""
    caller: Caller = request.state.caller
    return caller


TheBackend = Annotated[Backend, Depends(_backend)]
TheCaller = Annotated[Caller, Depends(_caller)]
# Only describes the scheme in the OpenAPI document.
_bearer = HTTPBearer(auto_error=False, scheme_name="key")


def needs(scope: Scope) -> list[Any]:
    """A route's `dependencies`, which refuse a key without this scope."""

    async def check(caller: TheCaller) -> None:
        caller.check(scope)

    return [Security(_bearer, scopes=[scope]), Depends(check)]
