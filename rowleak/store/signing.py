"""The secrets that sign webhooks.

Only the scheduler needs to hold them. It records their names, never their values, so that the API
can refuse a schedule whose alerts could not be sent.
"""

import os

from sqlalchemy import delete, select
from sqlalchemy.orm import Session
from standardwebhooks import Webhook

from rowleak.errors import InputError
from rowleak.store.database import lock
from rowleak.store.tables import SigningSecret


def signer(variable: str) -> Webhook:
    """Signs with the secret in this process's environment variable."""
    try:
        return Webhook(os.environ[variable])
    # The library has an error of its own for an empty secret, and lets base64's through.
    except Exception:
        raise InputError(
            f"webhook_secret: the scheduler's variable {variable} must hold a signing secret: "
            "whsec_ and then base64, such as the output of `openssl rand -base64 32`.",
            code="unknown_signing_secret",
        ) from None


def report(session: Session) -> None:
    """Record which secrets this process could sign with."""
    lock(session, "signing")
    session.execute(delete(SigningSecret))
    for variable in os.environ:
        if variable.startswith("ROWLEAK_SECRET_"):
            try:
                signer(variable)
            except InputError:
                continue
            session.add(SigningSecret(variable=variable))


def check_usable(session: Session, variable: str) -> None:
    """Refuse a secret that neither a scheduler has reported nor this process holds."""
    if session.scalar(select(SigningSecret).filter_by(variable=variable)) is None:
        signer(variable)
