"""Objects of a library that are loaded as their state alone, with none of the library's code."""

from functools import cache
from typing import Any


class StateOnly:
    """Has the name, the module and the attributes of the object that was saved, and no methods."""

    def __init__(self, *args: object, **kwargs: object) -> None:
        pass

    def __setstate__(self, state: dict[str, Any]) -> None:
        vars(self).update(state)


@cache
def record_type(module: str, name: str) -> type[StateOnly]:
    """The class that takes the place of a library's own."""
    # By this a result is told from the other things in a file.
    marks = {"predict": None} if "Results" in name else {}
    return type(name, (StateOnly,), {"__module__": module, **marks})
