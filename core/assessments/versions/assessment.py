"""Judges the model together with its earlier releases."""

from collections.abc import Mapping
from dataclasses import replace
from functools import cache
from typing import Any, get_args

from rowleak.core.assessments.history import Release
from rowleak.core.assessments.interface import Case, Outcome
from rowleak.core.assessments.verdict import RANK, join_sentences, overall_verdict
from rowleak.core.assessments.versions import scoring, summary
from rowleak.core.assessments.versions.changes import Changes, assess_changes
from rowleak.core.assessments.versions.consistency import hidden_change
from rowleak.core.assessments.versions.kept import Kept, Stayers
from rowleak.core.assessments.versions.matching import Match, Matcher
from rowleak.core.models.model import Model
from rowleak.core.registry import Access
from rowleak.core.result import Cohort, GroupName, Verdict, VersionsTogether
from rowleak.core.table.roles import read_columns
from rowleak.core.thresholds import LOW, MEDIUM, Risk
from rowleak.errors import CannotRunError, InputError

MEMBERS_UNKNOWN = "This audit was not told which rows trained the model."
NOT_RUN = "This model cannot be run, so there are no answers to compare with that release's."
EARLIER_NOT_RUN = "That model cannot be run, and its audit had no prediction_columns."
HIDDEN_CHANGE = "The tables do not show all that changed between the versions."
NOBODY = Cohort(people=0)


def assess(case: Case) -> Outcome:
    """Measures the people who were kept, added and removed."""
    matches, stored, not_counted = _open(case)
    if not matches:
        return _alone(case, not_counted)
    case.progress("versions", 0)
    kept = Stayers(case, matches, stored).assess()
    changes = assess_changes(case, matches)
    verdicts = {
        access: _verdict(case, access, kept[access], changes, len(matches), not_counted)
        for access in get_args(Access)
    }
    if fault := hidden_change(case, matches[-1]):
        verdicts = {access: _in_doubt(verdict, fault) for access, verdict in verdicts.items()}
    access: Access = "file" if case.given.evidence.has_file else "query"
    changed = changes.added[access], changes.removed[access]
    together = VersionsTogether(
        job_ids=[each.release.name for each in matches],
        not_counted=not_counted,
        kept=kept[access].cohort,
        added=changed[0],
        removed=changed[1],
        forgotten=changes.forgotten,
        risk=verdicts[access].risk,
        by_access={access: verdict.risk for access, verdict in verdicts.items()},
        summary=verdicts[access].summary,
        next_step=fault
        or summary.next_step(kept[access], changed, case.thresholds, forgotten=changes.forgotten),
    )
    fields: dict[str, Any] = {"versions_together": together}
    if changes.disclosures:
        found = [*(case.earlier["disclosure"].fields["disclosures"]), *changes.disclosures]
        fields["disclosures"] = sorted(found, key=lambda each: -RANK.get(each.risk or "", 0))
    charts = {"versions": kept[access].chart}
    return Outcome(fields, verdicts, charts=charts, exposed=changes.exposed)


def _open(case: Case) -> tuple[list[Match], dict[str, scoring.Scored], dict[str, str]]:
    """The releases that can be counted, their stored scores, and why each other cannot be."""
    releases, not_counted = case.history.releases, dict(case.history.not_counted)
    if case.given is case.searched:
        return [], {}, not_counted | {each.name: NOT_RUN for each in releases}
    if case.columns.member is None:
        return [], {}, not_counted | {each.name: MEMBERS_UNKNOWN for each in releases}
    matcher, stored = Matcher(case.columns), {}
    matches: list[Match] = []
    for release in reversed(releases):
        model = None if release.model is None else cache(release.model)
        if release.result and release.result.search_notice:
            # It is known only by the predictions in its table, if that had any.
            model = None
        try:
            if model is None and release.result and not release.result.attacks:
                raise InputError(EARLIER_NOT_RUN)
            # The newest is compared with the audited model, and one without scores is asked.
            if model and (not matches or not release.scores):
                model()
            if model and not release.result:
                _require_it_runs(model(), release)
            match = matcher.match(replace(release, model=model))
            if scored := scoring.stored(match):
                stored[release.name] = scored
        except InputError as error:
            not_counted[release.name] = error.message
        else:
            matches.insert(0, match)
    return matches, stored, not_counted


def _require_it_runs(model: Model, release: Release) -> None:
    """A release that was never audited may be of a model that cannot be run."""
    try:
        model.predict(read_columns(model, *release.table()).features.head())
    except CannotRunError as error:
        raise InputError(f"That model cannot be run. {error.message}") from None
    except InputError:
        # It may still run once it is fitted to the table's conventions.
        return


def _alone(case: Case, not_counted: Mapping[str, str]) -> Outcome:
    """The outcome where no release was counted. It sets no risk, but a pass says so."""
    overall = overall_verdict(case.earlier, has_file=case.given.evidence.has_file)
    words = join_sentences([summary.ALONE, summary.left_out(not_counted)])
    verdicts = {
        access: Verdict(
            risk="none_found",
            summary=words if not_counted or RANK[verdict.risk] <= LOW else "",
            rules_out_high=True,
        )
        for access, verdict in (overall.by_access if overall else {}).items()
    }
    if not not_counted:
        return Outcome({}, verdicts)
    together = VersionsTogether(
        job_ids=[],
        not_counted=dict(not_counted),
        kept=NOBODY,
        added=NOBODY,
        removed=NOBODY,
        risk="inconclusive",
        summary=words,
    )
    return Outcome({"versions_together": together}, verdicts)


def _in_doubt(verdict: Verdict, fault: str) -> Verdict:
    """A finding of medium or high still stands."""
    doubted = {"summary": join_sentences([verdict.summary, fault]), "rules_out_high": False}
    if RANK[verdict.risk] < MEDIUM:
        doubted |= {"risk": "inconclusive", "finding": HIDDEN_CHANGE, "bound": ""}
    return verdict.model_copy(update=doubted)


def _verdict(
    case: Case,
    access: Access,
    kept: Kept,
    changes: Changes,
    releases: int,
    not_counted: Mapping[str, str],
) -> Verdict:
    """The worst of the three groups."""
    added, removed = changes.added[access], changes.removed[access]
    risks: list[Risk] = [each.risk or "none_found" for each in (kept.cohort, added, removed)]
    risk = max(risks, key=lambda each: RANK[each])
    by_person = case.given.evidence.people is not None
    of_changes = [
        summary.of_change(added, "added"),
        summary.of_change(removed, "removed"),
        summary.NOT_FORGOTTEN * (changes.forgotten is False),
    ]
    sentences = [
        summary.counted(releases),
        *(one.detail for one in changes.disclosures if one.risk and access in ("file", one.access)),
        summary.of_kept(kept, case.thresholds, by_person=by_person),
        *of_changes,
        *changes.doubts.get(access, ()),
        summary.left_out(not_counted),
    ]
    group = kept.judgement.reading.group if kept.judgement and risk == risks[0] else None
    return Verdict(
        risk=risk,
        summary=join_sentences(sentences),
        finding=join_sentences([summary.of_change(kept.cohort, "kept"), *of_changes]),
        bound=summary.bound([kept.cohort, added, removed][risks.index(risk)], case.thresholds),
        gaps=[summary.left_out(not_counted)] * bool(not_counted),
        group=GroupName(column=group.column, name=group.name) if group else None,
        rules_out_high=kept.rules_out_high
        and changes.rules_out_high.get(access, False)
        and risk not in ("high", "inconclusive"),
    )
