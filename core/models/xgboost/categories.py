"""The categories that XGBoost has recorded since 3.1, for a model trained on a data frame.

It measures each text in characters and then stores that many bytes of UTF-8. With accents, the
offsets drift and the end of the list is lost, though the codes are right. The table restores it.
"""

from collections.abc import Collection, Sequence
from dataclasses import dataclass
from itertools import pairwise
from typing import Any

import numpy as np

from rowleak.core.model import Label


@dataclass(frozen=True)
class PackedTexts:
    offsets: Sequence[int]
    content: bytes

    def unpack(self, cells: Collection[str] = ()) -> list[Label]:
        """A text that cannot be restored for certain gets a spelling that no cell has."""
        spans = list(pairwise(self.offsets))
        by_bytes = [self.content[start:end].decode(errors="replace") for start, end in spans]
        if cells and set(cells) <= set(by_bytes):
            return list(by_bytes)
        kept = self.content.decode(errors="ignore")
        texts = [kept[start:end] for start, end in spans if end <= len(kept)]
        rest = self.content[len("".join(texts).encode()) :]
        spare = set(cells) - set(texts)
        lost = [end - start for start, end in spans[len(texts) :]]
        for number, length in enumerate(lost):
            start = b"" if number else rest
            alike = [c for c in spare if len(c) == length and c.encode().startswith(start)]
            certain = len(alike) == 1 and (start or lost[number:].count(length) == 1)
            texts.append(alike[0] if certain else f"\0{number}")
            spare -= {texts[-1]}
        return list(texts)


def recorded_categories(booster: Any) -> tuple[dict[int, list[Label]], dict[int, PackedTexts]]:
    """The categories by column position, and apart from them the lists that need the table."""
    recorded = booster.get_categories(export_to_arrow=True)
    whole, packed = {}, {}
    for position, (_, values) in enumerate([] if recorded.empty() else recorded.to_arrow()):
        if values is None:
            continue
        if str(values.type) == "string" and not values.buffers()[2].to_pybytes().isascii():
            _, offsets, content = values.buffers()
            packed[position] = PackedTexts(np.frombuffer(offsets, "i4").tolist(), bytes(content))
            whole[position] = packed[position].unpack()
        else:
            whole[position] = values.to_pylist()
    return whole, packed
