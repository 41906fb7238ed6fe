"""Remedies for a kind of model, as `benchmarks/remedies.py` measured them."""

import re
from dataclasses import dataclass
from functools import cache
from pathlib import Path

from pydantic import BaseModel

FIGURES = Path(__file__).with_name("remedies.json")
# A remedy helps if it removes this much of what the attacks gain over chance, in AUC and in TPR.
WORTHWHILE = 0.5
# By whether a remedy helped against queries, and against someone who holds the file.
HEADINGS = {
    (True, True): "Helped for serving and for publishing",
    (True, False): "Helped for serving only",
    (False, True): "Helped for publishing only",
    (False, False): "Did not help enough",
}


class Exposure(BaseModel):
    """The best attack's figures, averaged over the tables."""

    auc: float
    tpr: float

    def improves_on(self, before: "Exposure") -> bool:
        gains = (self.auc - 0.5, before.auc - 0.5), (self.tpr - 0.01, before.tpr - 0.01)
        return all(now <= (1 - WORTHWHILE) * then for now, then in gains)


class Trial(BaseModel):
    change: str
    setting: str
    # On rows that the model has not seen.
    accuracy: float
    query: Exposure
    # None for a change to the answers, which leaves the file as it was.
    file: Exposure | None


class Family(BaseModel):
    name: str
    # A regular expression for the model types that the trials speak for.
    types: str
    unchanged: Trial
    trials: list[Trial]

    def helps(self, trial: Trial, access: str) -> bool:
        after: Exposure | None = getattr(trial, access)
        return after is not None and after.improves_on(getattr(self.unchanged, access))


class Measurements(BaseModel):
    tables: list[str]
    families: list[Family]


@dataclass(frozen=True)
class Advice:
    tables: list[str]
    family: Family
    # The trials under each heading that has any.
    outcomes: dict[str, list[Trial]]


@cache
def _measurements() -> Measurements:
    return Measurements.model_validate_json(FIGURES.read_bytes())


def advise(model_type: str) -> Advice | None:
    """None for a kind of model on which nothing was measured."""
    measured = _measurements()
    for family in measured.families:
        if re.search(family.types, model_type):
            outcomes: dict[str, list[Trial]] = {heading: [] for heading in HEADINGS.values()}
            for trial in family.trials:
                effect = family.helps(trial, "query"), family.helps(trial, "file")
                outcomes[HEADINGS[effect]].append(trial)
            return Advice(
                measured.tables, family, {h: each for h, each in outcomes.items() if each}
            )
    return None
