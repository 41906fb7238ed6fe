"""Predictions from a model that is served over HTTP."""

import asyncio
from collections.abc import Callable, Collection, Coroutine, Iterator, Sequence
from contextlib import closing, suppress
from typing import Any, TypeVar

import numpy as np
import pandas as pd
from numpy.typing import NDArray
from pydantic import ValidationError

from rowleak.core.models.model import Predictions
from rowleak.core.runtime.arrays import Ints
from rowleak.errors import EndpointError, TableError
from rowleak.schemas.endpoints import Endpoint
from rowleak.worker.endpoints.batches import shuffled_batches
from rowleak.worker.endpoints.outputs import batch_outputs, interpret
from rowleak.worker.endpoints.protocols import CODECS, Body
from rowleak.worker.endpoints.signature import Signature, unnamed_features_error
from rowleak.worker.endpoints.transport import RefusedError, Transport

Value = TypeVar("Value")

PROGRESS_SECONDS = 0.2
# Encoding a batch holds up `progress`, so a batch has at most this many values.
BATCH_CELLS = 200_000
# A reply may take a fixed allowance, one for each row, and one for each probability.
REPLY_BYTES, ROW_BYTES, VALUE_BYTES = 1 << 20, 1024, 128


def read_signature(
    endpoint: Endpoint,
    feature_columns: Sequence[str] | None,
    *,
    allowed_hosts: Collection[str],
    tick: Callable[[], None],
) -> Signature:
    """Ask a V2 server which inputs its model takes. An exception from `tick` stops the request."""
    transport = Transport(endpoint, allowed_hosts, REPLY_BYTES * 8)
    if not endpoint.may_name_inputs:
        return Signature()

    async def read() -> Any:
        async with transport.client:
            return await transport.get(transport.url.path.removesuffix("/infer"))

    # A gateway may pass on nothing but predictions. With the features named, those are enough.
    try:
        return Signature.model_validate(_finish(read(), tick))
    except ValidationError:
        return Signature()
    except EndpointError as error:
        if feature_columns is None:
            raise unnamed_features_error(f"Its metadata was not read. {error.message}") from None
        return Signature()


def query(
    endpoint: Endpoint,
    features: pd.DataFrame,
    *,
    signature: Signature,
    allowed_hosts: Collection[str],
    seed: int,
    progress: Callable[[float], None],
) -> Predictions:
    """The endpoint's outputs for each row. An exception from `progress` stops every request.

    Every column of `features` is sent, and without its name if the server takes only bare rows.
    So they must have been picked and ordered by `signature.model_inputs`.
    """
    if features.empty:
        raise TableError("The table has no rows or no feature columns to send to the endpoint.")
    progress(0)
    run = _Run(endpoint, features, signature, allowed_hosts, seed)
    outputs = _finish(run.send_all(), lambda: progress(run.batches_done / len(run.batches)))
    return interpret(outputs, run.classes)


def labels_note(protocol: str) -> str:
    """Says what an audit of a server that gave only labels is about."""
    return (
        "The endpoint gives labels alone, and the audit is of serving those. To audit serving "
        f"its probabilities: {CODECS[protocol].probabilities_hint}"
    )


def _finish(work: Coroutine[Any, Any, Value], tick: Callable[[], None]) -> Value:
    # Not asyncio.run, which on the way out would wait for a slow name look-up.
    with closing(asyncio.new_event_loop()) as loop:
        task = loop.create_task(work)
        try:
            while not task.done():
                loop.run_until_complete(asyncio.wait([task], timeout=PROGRESS_SECONDS))
                tick()
        finally:
            task.cancel()
            loop.run_until_complete(asyncio.gather(task, return_exceptions=True))
            loop.run_until_complete(loop.shutdown_asyncgens())
    return task.result()


class _Run:
    def __init__(
        self,
        endpoint: Endpoint,
        features: pd.DataFrame,
        signature: Signature,
        allowed_hosts: Collection[str],
        seed: int,
    ) -> None:
        self.signature = signature
        self.features = features
        self.codec = CODECS[endpoint.protocol]
        self.classes = tuple(endpoint.classes or ())
        self.concurrency = endpoint.concurrency
        width = features.shape[1] + len(self.classes)
        size = max(1, min(endpoint.batch_size, BATCH_CELLS // width))
        self.batches = shuffled_batches(features, 1 if signature.takes_single_rows else size, seed)
        reply_bytes = REPLY_BYTES + size * (ROW_BYTES + VALUE_BYTES * len(self.classes))
        self.transport = Transport(endpoint, allowed_hosts, reply_bytes)
        self.outputs: NDArray[Any] = np.empty(0)
        self.form = 0
        self.batches_done = 0

    async def send_all(self) -> NDArray[Any]:
        batches = iter(self.batches)
        async with self.transport.client:
            first = next(batches)
            self._keep(first, await self._send_first(first))
            try:
                async with asyncio.TaskGroup() as group:
                    for _ in range(self.concurrency):
                        group.create_task(self._send(batches))
            except ExceptionGroup as failures:
                raise failures.exceptions[0] from None
        return self.outputs

    async def _send_first(self, rows: Ints) -> Any:
        """One batch goes alone, and settles which form of request the server takes."""
        bodies = [write() for write in self._forms(rows)]
        refused: dict[str, int] = {}
        for form, body in enumerate(bodies):
            if repr(body) in refused:
                continue
            try:
                reply, self.form = await self.transport.post(body), form
                break
            except RefusedError as error:
                refused[repr(body)], refusal = form, error
        else:
            raise refusal
        # An outage that has just ended must not leave us with labels in place of probabilities.
        for form in refused.values():
            with suppress(RefusedError):
                reply, self.form = await self.transport.post(bodies[form], attempts=1), form
                break
        return reply

    async def _send(self, batches: Iterator[Ints]) -> None:
        for rows in batches:
            self._keep(rows, await self.transport.post(self._forms(rows)[self.form]()))

    def _forms(self, rows: Ints) -> list[Callable[[], Body]]:
        return self.codec.encode(self.features.iloc[rows], self.signature, bool(self.classes))

    def _keep(self, rows: Ints, reply: Any) -> None:
        outputs = batch_outputs(self.codec.decode(reply), rows, self.classes)
        if not self.batches_done:
            self.outputs = np.empty((len(self.features), *outputs.shape[1:]), outputs.dtype)
        if outputs.ndim != self.outputs.ndim:
            raise EndpointError("The endpoint gave probabilities for some batches but not others.")
        self.outputs[rows] = outputs
        self.batches_done += 1
