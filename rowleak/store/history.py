"""Looking back over audits: a model's risk, and one record's scores."""

from __future__ import annotations

import re
from collections.abc import Iterator

from sqlalchemy import ColumnElement, Select, and_, func, select, union
from sqlalchemy.orm import Session, lazyload

from rowleak.core.result import RankingFigures, Result
from rowleak.core.thresholds import FPR, TPR
from rowleak.schemas.artifacts import ArtifactVersion
from rowleak.schemas.base import Page
from rowleak.schemas.history import (
    RecordAudit,
    RecordPage,
    RecordQuery,
    Removal,
    RiskPoint,
    UnsearchedAudit,
)
from rowleak.schemas.jobs import EXPOSED, Exposure, JobQuery, Score
from rowleak.store import jobs
from rowleak.store.lookup import newest_first
from rowleak.store.rows import Json
from rowleak.store.scores import Item, layout, readable
from rowleak.store.tables import Artifact, Job, PreviousRelease, RecordRank, ScoreRow, ScoreSet

# A table may give one id to many rows.
MAX_ROWS_OF_ONE_ID = 100
MOST_NAMED = 200


def risk_over_time(session: Session, query: JobQuery) -> Page[RiskPoint]:
    """The verdict and the strongest attack's figures of each audit that succeeded."""

    def point(job: Job) -> RiskPoint:
        result = Result.model_validate(job.result)
        figures = result.attacks.get(result.strongest_attack or "", RankingFigures())
        return RiskPoint(
            **_audit_point(job),
            risk_alone=result.verdict and result.verdict.risk_alone,
            versions_together=result.versions_together,
            attack=result.strongest_attack,
            **figures.model_dump(include={"auc", "tpr_at_1pct_fpr", "intervals"}),
        )

    return newest_first(session, Job, _audits(session, query).where(jobs.SUCCEEDED), query, point)


def record_audits(session: Session, query: RecordQuery) -> RecordPage:
    """The audits that scored a row with this id, each with the row's scores."""
    is_the_id = RecordRank.row_id.in_(_spellings(query.row_id))

    def rows_in(score_set: ScoreSet, item: type[Item]) -> list[Item]:
        table, _ = layout(score_set.attack)
        ranks = select(RecordRank.rank).where(RecordRank.set_number == score_set.number, is_the_id)
        rows = select(table).where(
            table.set_number == score_set.number,
            table.rank.in_(ranks.order_by(RecordRank.rank).limit(MAX_ROWS_OF_ONE_ID)),
        )
        return [item.model_validate(row) for row in session.scalars(rows.order_by(table.rank))]

    def trained(job: Job) -> bool:
        sets = select(ScoreSet).join(Job, readable()).where(Job.id == job.id)
        one = session.scalars(sets.where(ScoreSet.attack != EXPOSED).limit(1)).all()
        rows = [row for score_set in one for row in rows_in(score_set, Score)]
        # A twin's non-members trained the real model.
        return any(row.member or job.basis == "twin" for row in rows)

    def removals(job: Job) -> Iterator[Removal]:
        later = select(Job).join(PreviousRelease).where(PreviousRelease.previous_job_id == job.id)
        for one in session.scalars(later.where(jobs.AUDITS, _has_ids()).order_by(Job.number)).all():
            together = Result.model_validate(one.result).versions_together
            is_next = together and together.job_ids[-1] == job.id and together.removed.people
            same_ids = one.request.get("id_column") == job.request.get("id_column")
            if together and is_next and same_ids and not trained(one):
                yield Removal(job_id=one.id, inputs=one.inputs, forgotten=together.forgotten)

    def audit(job: Job) -> RecordAudit:
        sets = session.scalars(select(ScoreSet).join(Job, readable()).where(Job.id == job.id)).all()
        result = Result.model_validate(job.result)
        exposed = [row for one in sets if one.attack == EXPOSED for row in rows_in(one, Exposure)]
        sets = [one for one in sets if one.attack != EXPOSED]
        scores = {one.attack: rows_in(one, Score) for one in sets}
        named = {one.attack: _names(session, one, result, scores[one.attack]) for one in sets}
        return RecordAudit(
            **_audit_point(job),
            rows=result.rows,
            scores=scores,
            exposed=exposed,
            removals=list(removals(job)) if trained(job) else [],
            named_by=[attack for attack, answer in named.items() if answer],
            not_measured=[attack for attack, answer in named.items() if answer is None],
        )

    # A twin's scores are about another model than the one that was released.
    is_of_model = Job.basis == "model"
    about_the_model = _audits(session, query).where(is_of_model)
    found = newest_first(session, Job, about_the_model.where(_has_ids(is_the_id)), query, audit)
    searched = about_the_model.where(_has_ids())
    columns = Job.dataset_id, Job.non_members_dataset_id
    ids = union(*(searched.with_only_columns(one).where(one.is_not(None)) for one in columns))
    others = _audits(session, query).where(jobs.SUCCEEDED, ~and_(is_of_model, _has_ids()))
    newest = others.order_by(Job.number.desc()).limit(MOST_NAMED)
    return RecordPage(
        **dict(found),
        audits_not_searched=[
            _unsearched(job) for job in session.scalars(newest.options(lazyload(Job.stored_result)))
        ],
        audits_not_searched_count=session.scalars(
            others.with_only_columns(func.count(Job.number))
        ).one(),
        searched=_tables(session, Artifact.id.in_(ids)),
        not_searched=_tables(session, Artifact.id.not_in(ids)),
    )


def _spellings(row_id: str) -> set[str]:
    """An id as it may be stored. One blank cell makes pandas write a whole number as `70002.0`."""
    # An id is often pasted with a space, and a table's own may have one too.
    spellings = {row_id, row_id.strip()}
    if whole := re.fullmatch(r"(-?[0-9]+)(\.0)?", row_id.strip()):
        spellings |= {whole[1], f"{whole[1]}.0"}
    return spellings


def _unsearched(job: Job) -> UnsearchedAudit:
    if job.basis == "twin":
        reason = "It audited a twin, whose scores say nothing about the model's own rows."
    elif not job.request.get("id_column"):
        reason = "It had no id column."
    elif not job.scores_available:
        reason = "Its scores were erased."
    else:
        reason = "It scored no row that has an id."
    return UnsearchedAudit(**_audit_point(job), reason=reason)


def _audits(session: Session, query: JobQuery) -> Select[Job]:
    """A repair's figures are those of the model that it made, not of the one that it names."""
    return jobs.matching(session, query).where(jobs.AUDITS)


def _has_ids(*which: ColumnElement[bool]) -> ColumnElement[bool]:
    in_set = and_(RecordRank.set_number == ScoreSet.number, *which)
    return select(ScoreSet.number).where(readable(), in_set).exists()


def _names(session: Session, score_set: ScoreSet, result: Result, rows: list[Score]) -> bool | None:
    """Whether the attack names one of these rows, at a false positive rate of 1%, if known."""
    named = result.attacks[score_set.attack].named_at_1pct_fpr
    if named is None or not rows:
        return None
    if result.people is None:
        return rows[0].rank <= named.members + named.non_members
    # Those counts are of people, and the stored scores of rows. So the 1% is taken of rows.
    others = select(ScoreRow.score).filter_by(set_number=score_set.number, member=False)
    allowed = int(FPR[TPR] * (result.rows - result.members))
    one_too_many = session.scalar(others.order_by(ScoreRow.rank).offset(allowed).limit(1))
    return None if one_too_many is None else rows[0].score > one_too_many


def _tables(session: Session, which: ColumnElement[bool]) -> list[ArtifactVersion]:
    tables = select(Artifact).where(Artifact.kind == "dataset", which)
    newest = tables.order_by(Artifact.number.desc()).limit(MOST_NAMED)
    return [ArtifactVersion.model_validate(table) for table in session.scalars(newest)]


def _audit_point(job: Job) -> Json:
    return {
        "job_id": job.id,
        "created_at": job.created_at,
        "inputs": job.inputs,
        "risk": job.risk,
        "decisions": job.decisions,
    }
