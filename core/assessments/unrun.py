"""What an audit can say of a model that it cannot run. Its file never passes."""

from collections.abc import Mapping
from dataclasses import replace
from typing import Any

from rowleak.core.assessments.interface import Case, Outcome
from rowleak.core.assessments.verdict import RANK
from rowleak.core.models.unrun import Searched
from rowleak.core.options import FrameOptions
from rowleak.core.registry import ATTACKS, Access
from rowleak.core.result import FilePart, Verdict
from rowleak.core.table.evidence import Evidence
from rowleak.core.table.matched.gather import contents, quietly
from rowleak.errors import InputError

NOTICE = "{} So its file was searched for the table's people, and no attack was run on the file."
NO_ANSWERS = (
    "The model's answers are unknown. For a verdict on serving, put its predictions in the table, "
    "for training rows and for others, and name them in prediction_columns."
)
NO_PASS = (
    "A search cannot clear a file: what the model has learnt may still show who trained it, and "
    "only attacks on a model that can be run measure that."
)
NOT_READ = "No attack reads a model that cannot be run."
UNMATCHED = "It holds values that the table lacks. They may be about people, as residuals are."


def check_request(model: Searched, options: FrameOptions) -> None:
    """Refuses secrets, which are worked out by asking the model. The label needs only answers."""
    possible = {options.label_column} if options.prediction_columns else set()
    if set(options.secret_columns) - possible:
        raise InputError(
            f"{model.reason} Working out a secret takes the model's answer for each value that it "
            "could have. Leave secret_columns out to have the file searched, or serve the model "
            "and audit its endpoint."
        )


def membership(case: Case, served: Outcome | None) -> Outcome:
    """The outcome on membership. `served` is that of the table's predictions, if it has any."""
    assert case.searched is not None
    evidence, model = case.searched.evidence, case.searched.evidence.model
    assert isinstance(model, Searched)
    served = served or _unmeasured(case)
    about = model.description
    fields = {
        **served.fields,
        "search_notice": NOTICE.format(model.reason),
        "skipped": {
            name: NOT_READ if ATTACKS[name].access == "file" else reason
            for name, reason in served.fields["skipped"].items()
        },
        "file_parts": _file_parts(evidence, about.type),
        "notes": [*about.notes, *served.fields.get("notes", ())],
        "model": dict(served.fields.get("model", {}))
        | {"format": about.format, "type": about.type, "saved_with": dict(about.saved_with)},
    }
    return replace(served, fields=fields, verdicts=_verdicts(served.verdicts))


def _unmeasured(case: Case) -> Outcome:
    evidence = case.given.evidence
    fields: dict[str, Any] = {
        "rows": len(case.given.rows),
        "members": evidence.member_count,
        "people": None if evidence.people is None else int(evidence.people.max()) + 1,
        "attacks": {},
        "skipped": {},
        "strongest_attack": None,
    }
    return Outcome(fields)


def _verdicts(served: Mapping[Access, Verdict]) -> dict[Access, Verdict]:
    """Whoever holds the file can also query it, so a leak in the answers counts against it."""
    query = served.get("query", Verdict(risk="inconclusive", summary=NO_ANSWERS))
    if RANK[query.risk] > RANK["inconclusive"]:
        summary = "Whoever holds the file can also get the answers, which leak."
        file = query.model_copy(update={"rules_out_high": False, "summary": summary})
    else:
        file = Verdict(risk="inconclusive", summary=NO_PASS, finding=NO_PASS)
    return {"query": query, "file": file}


def _file_parts(evidence: Evidence, kind: str) -> list[FilePart]:
    """The model, and each element that holds rows or what may be people's data."""
    listed = {"model": FilePart(name="model", type=kind, accounted_for=False, reason=NOT_READ)}
    # If taking the file apart failed, the search for disclosures has reported it.
    with quietly():
        parts = contents(evidence) if "contents" in evidence.memo else []
    for part in parts:
        if part.rows or (part.unread and part.name not in listed):
            rows = sum(stored.rows.shape[0] for stored in part.rows)
            listed[part.name] = FilePart(
                name=part.name,
                type=part.type,
                keeps={"rows": rows} if rows else {},
                accounted_for=False,
                reason=None if rows else UNMATCHED,
            )
    return list(listed.values())
