"""Which workers are alive."""

from datetime import timedelta

from sqlalchemy import delete, func, select
from sqlalchemy.orm import Session

from rowleak.store.database import shared_clock
from rowleak.store.tables import Slot


def check_in(session: Session, slot_id: str) -> None:
    """Show that a slot is alive."""
    session.merge(Slot(id=slot_id, seen_at=shared_clock(session)))


def check_out(session: Session, slot_id: str) -> None:
    """Forget a slot that is stopping."""
    session.execute(delete(Slot).where(Slot.id == slot_id))


def count_alive(session: Session, *, timeout_seconds: float) -> int:
    """How many slots have checked in lately."""
    cutoff = shared_clock(session) - timedelta(seconds=timeout_seconds)
    return session.scalars(select(func.count()).where(Slot.seen_at >= cutoff)).one()


def forget_dead(session: Session) -> None:
    """Forget the slots that died without checking out."""
    session.execute(delete(Slot).where(Slot.seen_at < shared_clock(session) - timedelta(hours=1)))
