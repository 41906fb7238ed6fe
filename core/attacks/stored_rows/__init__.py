"""Files that keep training rows, or single values of them: look the table up there."""

from rowleak.core.attacks.stored_rows.attack import stored_rows

__all__ = ["stored_rows"]
