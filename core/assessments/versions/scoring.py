"""What each release says of the audited table's rows, on a scale that can be added up."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace

import numpy as np
import pandas as pd
from scipy.special import ndtri
from scipy.stats import rankdata

from rowleak.core.assessments.interface import Case
from rowleak.core.assessments.versions.matching import MISSING, Match
from rowleak.core.attacks.error_sort import row_errors
from rowleak.core.attacks.running import run_attacks
from rowleak.core.checks import least_level
from rowleak.core.checks.coverage import check_attacks
from rowleak.core.models.model import Model
from rowleak.core.registry import ATTACKS, Access
from rowleak.core.result import Check
from rowleak.core.runtime.arrays import Bools, Floats, Ints
from rowleak.core.table.people import pooled
from rowleak.core.table.people_hashes import normalised_name
from rowleak.core.table.roles import prepare_rows, read_columns
from rowleak.core.thresholds import NONE
from rowleak.errors import InputError

# The one attack whose scores are not logarithms of odds or of likelihood ratios.
BY_RANK = "error_sort"
# Answers that were stored, or sent as text, may differ by this much from the same ones in memory.
ROUNDING = 1e-6


@dataclass(frozen=True)
class Scored:
    """One version's evidence. Each array is in the order of the audited table's file.

    A row that the version has no score for is NaN.
    """

    name: str
    access: Access
    # By attack, in the order in which they run.
    scores: Mapping[str, Floats]
    errors: Floats
    # The level below which a finding is inconclusive, since these scores may miss a leak, and why.
    least: int = NONE
    doubt: str = ""

    @property
    def known(self) -> Bools:
        """The rows that it has scores for."""
        return ~np.isnan(self.errors)

    def answers_as(self, other: "Scored", rows: Bools | Ints) -> bool:
        """Whether the two versions err alike on these rows."""
        return np.allclose(self.errors[rows], other.errors[rows], rtol=ROUNDING, atol=ROUNDING)


def attacks_with(access: Access) -> list[str]:
    """The attacks that this access allows."""
    return [name for name, entry in ATTACKS.items() if access in ("file", entry.access)]


def audited(case: Case, access: Access) -> Scored:
    """The scores that this audit's attacks on membership gave. Its own checks are not repeated."""
    membership = case.earlier["membership"]
    tables = {
        name: membership.scores[name] for name in attacks_with(access) if name in membership.scores
    }
    rows = np.arange(len(case.columns.features))
    scored = _from_tables("this version", access, tables, rows)
    return replace(scored, least=least_level(_bearing_on(access, membership.checks)))


def stored(match: Match) -> Scored | None:
    """The scores from a release's own audit. None if it had none, or if they are a twin's."""
    release, result = match.release, match.release.result
    if result is None or result.basis == "twin":
        return None
    names = [name for name in attacks_with(release.access) if name in result.attacks]
    if not names or not set(names) <= set(release.scores):
        raise InputError("The scores of its audit are gone.")
    tables = {name: release.scores[name]() for name in names}
    scored = _from_tables(release.name, release.access, tables, match.there)
    return _doubted(scored, _bearing_on(release.access, result.checks or []))


def asked(case: Case, match: Match, model: Model) -> Scored:
    """The errors of a release's model on every audited row, which take one query each."""
    roles = dict.fromkeys(("member_column", "id_column", "person_column"))
    unused = [getattr(match.options, role) for role in roles]
    table = _in_its_form(case, match).drop(columns=unused, errors="ignore")
    groups = [name for name in match.options.group_columns if name in table]
    # Its answers do not depend on the weights, which the audited table may lack.
    if match.options.weight_column not in table:
        roles["weight_column"] = None
    options = match.options.model_copy(update={**roles, "group_columns": groups})
    prepared = prepare_rows(model, read_columns(model, table, options), case.options.seed)
    errors = np.full(len(table), np.nan)
    errors[prepared.rows] = row_errors(prepared.evidence)
    return Scored(match.release.name, match.release.access, {BY_RANK: -errors}, errors)


def attacked(case: Case, match: Match, model: Model, others: Bools, seconds: float) -> Scored:
    """Attacks a release that was never audited, on its own table and the audited rows `others`."""
    release, options = match.release, match.options
    absent = np.flatnonzero(others & (match.there == MISSING))
    table = match.table.drop(columns=options.member_column or [])
    if len(absent):
        table = pd.concat([table, _in_its_form(case, match).take(absent)], ignore_index=True)
    there = match.there.copy()
    there[absent] = len(match.table) + np.arange(len(absent))
    member = np.append(match.member, np.zeros(len(absent), bool))
    columns = read_columns(model, table, options.model_copy(update={"member_column": None}))
    columns = replace(columns, member=member, member_count=int(member.sum()))
    prepared = prepare_rows(model, columns, case.options.seed)

    names = attacks_with(release.access)
    chosen = [name for name in names if name in (case.options.attacks or ATTACKS)]
    # Stored references are erased with this job's tables, and these would be of another table.
    context = replace(case.context, budget_seconds=seconds, store=None)
    attempts = run_attacks(chosen, prepared, context, lambda *_: case.progress("versions", 0))
    rows = pd.DataFrame({"row": prepared.rows, "error": row_errors(prepared.evidence)})
    tables = {
        name: rows.assign(score=pooled(found.scores, prepared.evidence.people))
        for name, found in attempts.findings.items()
    }
    scored = _from_tables(release.name, release.access, tables, there)
    return _doubted(scored, [check_attacks(attempts, names)])


def evidence_of(versions: Sequence[Scored], attack: str, rows: Ints) -> Floats:
    """Each version's evidence on these rows, of shape (n_versions, n_rows). They add up.

    Log likelihood ratios of independent training runs add. Each attack builds on those before it,
    so a version that lacks `attack` gives the last one before it. Errors are only a ranking, so
    they become normal scores that spread as the other versions' ratios do.
    """
    earlier = list(ATTACKS)[: list(ATTACKS).index(attack) + 1]
    evidence, ranked = np.zeros((len(versions), len(rows))), np.zeros(len(versions), bool)
    for place, version in enumerate(versions):
        name = next((name for name in reversed(earlier) if name in version.scores), BY_RANK)
        scores = version.scores.get(name, -version.errors)[rows]
        ranked[place] = name == BY_RANK
        evidence[place] = ndtri((rankdata(scores) - 0.5) / len(rows)) if ranked[place] else scores
    if not ranked.all():
        evidence[ranked] *= np.median(evidence[~ranked].std(axis=1))
    return evidence


def _from_tables(
    name: str, access: Access, tables: Mapping[str, pd.DataFrame], there: Ints
) -> Scored:
    """`there` gives the `row` in these tables of each audited row."""

    def column(table: pd.DataFrame, which: str) -> Floats:
        values = pd.Series(table[which].to_numpy(np.float64), index=table["row"].to_numpy())
        return np.asarray(values.reindex(there), np.float64)

    scores = {attack: column(table, "score") for attack, table in tables.items()}
    errors = [column(table, "error") for table in list(tables.values())[:1]]
    return Scored(name, access, scores, errors[0] if errors else np.full(len(there), np.nan))


def _bearing_on(access: Access, checks: Sequence[Check]) -> list[Check]:
    return [check for check in checks if access == "file" or check.name != "whole_file"]


def _doubted(scored: Scored, checks: Sequence[Check]) -> Scored:
    failed = ", ".join(check.name for check in checks if not check.passed)
    doubt = f"The attacks on {scored.name} may have missed a leak (failed checks: {failed})."
    return replace(scored, least=least_level(checks), doubt=doubt) if failed else scored


def _in_its_form(case: Case, match: Match) -> pd.DataFrame:
    """The audited rows, under those column names of the release's table that they have."""
    columns, options = case.columns, match.options
    own = {str(name): cells for name, cells in [*columns.others.items(), *columns.features.items()]}
    own = {normalised_name(name): cells for name, cells in own.items()} | own
    if columns.label is not None and options.label_column is not None:
        own[options.label_column] = columns.label.mask(columns.blank_label)
    left_out = {options.member_column}
    found = {name: own.get(name, own.get(normalised_name(name))) for name in match.table.columns}
    return pd.DataFrame(
        {name: cells for name, cells in found.items() if cells is not None and name not in left_out}
    )
