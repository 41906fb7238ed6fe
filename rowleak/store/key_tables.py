"""The tables of keys, apart from the rest so that `rowleak keys` need not map those."""

from datetime import datetime

from sqlalchemy.orm import Mapped, mapped_column

from rowleak.store.rows import Base, Resource


class ApiKey(Resource):
    """A key, by its hash. It gives its holder `scopes` within `project`."""

    __tablename__ = "api_keys"

    name: Mapped[str]
    digest: Mapped[str] = mapped_column(unique=True)
    scopes: Mapped[list[str]]
    project: Mapped[str]
    revoked_at: Mapped[datetime | None]


class BrowserSession(Base):
    """A cookie, by its hash, that stands for a key."""

    __tablename__ = "browser_sessions"

    digest: Mapped[str] = mapped_column(primary_key=True)
    key_digest: Mapped[str]
    expires_at: Mapped[datetime]
