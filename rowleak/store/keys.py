"""API keys and browser sessions. Only their hashes are stored."""

import hashlib
import secrets
from collections.abc import Collection, Sequence
from datetime import timedelta

from sqlalchemy import delete, select
from sqlalchemy.orm import Session

from rowleak.errors import NotFoundError
from rowleak.schemas.keys import Scope
from rowleak.settings import new_key
from rowleak.store.tables import ApiKey, BrowserSession, utc_now

SESSION_LIFETIME = timedelta(hours=12)


def digest(secret: str) -> str:
    """A fast hash is enough: these are 256 random bits, not passwords."""
    return hashlib.sha256(secret.encode()).hexdigest()


def create(session: Session, *, name: str, scopes: Collection[Scope]) -> tuple[ApiKey, str]:
    """The stored record, and the key itself, which cannot be recovered later."""
    secret = new_key()
    key = ApiKey(name=name, digest=digest(secret), scopes=[s for s in Scope if s in scopes])
    session.add(key)
    session.flush()
    return key, secret


def all_keys(session: Session) -> Sequence[ApiKey]:
    return session.scalars(select(ApiKey).order_by(ApiKey.number)).all()


def revoke(session: Session, id: str) -> ApiKey:
    key = session.scalar(select(ApiKey).where(ApiKey.id == id))
    if key is None:
        raise NotFoundError(f"There is no key with the id {id!r}.")
    key.revoked_at = key.revoked_at or utc_now()
    return key


def find_valid(session: Session, key_digest: str) -> ApiKey | None:
    return session.scalar(select(ApiKey).filter_by(digest=key_digest, revoked_at=None))


def open_session(session: Session, key_digest: str) -> str:
    """A token for a cookie, which stands for the key until it expires or the key is revoked."""
    session.execute(delete(BrowserSession).where(BrowserSession.expires_at < utc_now()))
    token = secrets.token_urlsafe(32)
    expires_at = utc_now() + SESSION_LIFETIME
    session.add(BrowserSession(digest=digest(token), key_digest=key_digest, expires_at=expires_at))
    return token


def key_digest_of_session(session: Session, token: str) -> str | None:
    return session.scalar(
        select(BrowserSession.key_digest).where(
            BrowserSession.digest == digest(token), BrowserSession.expires_at > utc_now()
        )
    )


def close_session(session: Session, token: str) -> None:
    session.execute(delete(BrowserSession).where(BrowserSession.digest == digest(token)))
