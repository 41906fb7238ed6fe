"""Looking back over audits: a model's risk, and one record's scores."""

from sqlalchemy import and_, select
from sqlalchemy.orm import Session

from rowleak.core.result import Result
from rowleak.schemas.base import Page
from rowleak.schemas.history import RecordAudit, RecordQuery, RiskPoint
from rowleak.schemas.jobs import JobQuery, Score
from rowleak.store import jobs
from rowleak.store.lookup import newest_first
from rowleak.store.scores import readable
from rowleak.store.tables import Job, Json, RecordRank, ScoreRow, ScoreSet

# A table may give one id to many rows.
MAX_ROWS_OF_ONE_ID = 100


def risk_over_time(session: Session, query: JobQuery) -> Page[RiskPoint]:
    def point(job: Job) -> RiskPoint:
        result = Result.model_validate(job.result)
        figures = result.attacks[result.strongest_attack]
        return RiskPoint(
            **_audit_point(job),
            attack=result.strongest_attack,
            **figures.model_dump(include={"auc", "tpr_at_1pct_fpr", "intervals"}),
        )

    statement = jobs.matching(query).where(jobs.SUCCEEDED)
    return newest_first(session, Job, statement, query, point)


def record_audits(session: Session, query: RecordQuery) -> Page[RecordAudit]:
    """The audits that scored a row with this id, each with the row's scores."""
    row_id = query.row_id
    has_id = and_(RecordRank.set_number == ScoreSet.number, RecordRank.row_id == row_id)

    def scores_in(score_set: ScoreSet) -> list[Score]:
        ranks = select(RecordRank.rank).filter_by(set_number=score_set.number, row_id=row_id)
        rows = select(ScoreRow).where(
            ScoreRow.set_number == score_set.number,
            ScoreRow.rank.in_(ranks.order_by(RecordRank.rank).limit(MAX_ROWS_OF_ONE_ID)),
        )
        return [Score.model_validate(row) for row in session.scalars(rows.order_by(ScoreRow.rank))]

    def audit(job: Job) -> RecordAudit:
        sets = session.scalars(select(ScoreSet).join(Job, readable()).where(Job.id == job.id)).all()
        return RecordAudit(
            **_audit_point(job),
            rows=Result.model_validate(job.result).rows,
            scores={score_set.attack: scores_in(score_set) for score_set in sets},
        )

    statement = jobs.matching(query).where(
        select(ScoreSet.number).where(readable(), has_id).exists()
    )
    return newest_first(session, Job, statement, query, audit)


def _audit_point(job: Job) -> Json:
    return {"job_id": job.id, "created_at": job.created_at, "inputs": job.inputs, "risk": job.risk}
