"""What the child does with an order."""

import errno
import logging
import os
import tempfile
from functools import partial
from logging.handlers import BufferingHandler
from pathlib import Path

import pyarrow as pa

from rowleak.core.model import Model
from rowleak.core.options import AuditOptions
from rowleak.core.parallel import spread
from rowleak.errors import RowleakError
from rowleak.examine import examine
from rowleak.logs import describe_exception
from rowleak.readers.models import load_model
from rowleak.readers.tables import preview_columns
from rowleak.schemas.artifacts import Columns
from rowleak.schemas.base import Failure
from rowleak.worker.sandbox.confinement import confine, end_alike
from rowleak.worker.sandbox.exchange import Answer, Exchange, Order, Progress, Share
from rowleak.worker.sandbox.remote import Deployment, RemoteModel


def carry_out(folder: Path) -> None:
    exchange = Exchange(folder)
    order = exchange.peek(Order)
    assert order is not None
    scratch = folder / "work"
    scratch.mkdir()
    os.chdir(scratch)
    tempfile.tempdir = str(scratch)
    inputs = [*order.tables, *([order.model] if order.model else [])]
    protections = ["memory_limit", *confine(inputs=inputs, scratch=folder)]
    log = BufferingHandler(capacity=1000)
    logging.getLogger("rowleak").addHandler(log)
    try:
        if order.options is None:
            names = preview_columns(order.tables[0], scratch=scratch, limits=order.limits)
            answer = Answer(columns=Columns(names=names))
        else:
            answer = _audit(order, order.options, exchange, scratch, protections)
    except Exception as error:
        failure = _explain(error, order)
        answer = Answer(failure=failure)
        if failure.code == "internal_error":
            answer.faults.append(describe_exception(error))
    answer.faults += [record.getMessage() for record in log.buffer]
    exchange.post(answer)


def _audit(
    order: Order, options: AuditOptions, exchange: Exchange, scratch: Path, protections: list[str]
) -> Answer:
    def cores() -> int:
        return share.cores if (share := exchange.peek(Share)) else 1

    exchange.post(Progress(stage="reading the model", done=0))
    found = examine(
        _model(order, options, exchange, scratch),
        order.tables,
        options,
        scratch=scratch,
        limits=order.limits,
        thresholds=order.thresholds,
        parallel_map=partial(spread, cores=cores, on_lost=end_alike),
        cores=cores,
        progress=lambda stage, done: exchange.post(Progress(stage=stage, done=done)),
    )
    for attack, scores in found.scores.items():
        exchange.write_table(attack, pa.Table.from_pandas(scores, preserve_index=False, nthreads=1))
    found.result["parameters"]["confinement"] = protections
    return Answer.model_validate(
        {"result": found.result, "charts": found.charts, "scored": list(found.scores)}
    )


def _model(order: Order, options: AuditOptions, exchange: Exchange, scratch: Path) -> Model | None:
    if deployment := exchange.peek(Deployment):
        return RemoteModel(exchange, deployment)
    if order.model is None:
        return None
    return load_model(
        order.model,
        scratch=scratch,
        limits=order.limits,
        object_name=options.model_object,
        extra_types=order.extra_model_types,
    )


def _explain(error: BaseException, order: Order) -> Failure:
    # A reader may have taken a lack of memory or disk for a damaged file.
    cause: BaseException | None = error
    while cause is not None:
        if isinstance(cause, MemoryError):
            return Failure(
                code="out_of_memory",
                message=f"The job needed more than {order.max_memory_bytes:,} bytes of memory "
                "(ROWLEAK_MAX_MEMORY_BYTES).",
            )
        if isinstance(cause, OSError) and cause.errno in (errno.ENOSPC, errno.EDQUOT):
            return Failure(code="disk_full", message="The worker's disk is full.")
        cause = cause.__cause__ or cause.__context__
    if isinstance(error, RowleakError):
        return Failure(code=error.code, message=error.message)
    return Failure(
        code="internal_error",
        message=f"The audit stopped on an unexpected {type(error).__name__}. The worker's log "
        "shows where, under this job's id.",
    )
