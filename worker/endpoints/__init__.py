"""Predictions from a model that is served over HTTP."""

import asyncio
from collections.abc import Callable, Collection, Iterator
from contextlib import closing, suppress
from typing import Any

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from rowleak.core.model import Ints, Predictions
from rowleak.errors import EndpointError, TableError
from rowleak.schemas.endpoints import Endpoint
from rowleak.worker.endpoints.batches import shuffled_batches
from rowleak.worker.endpoints.outputs import batch_outputs, interpret
from rowleak.worker.endpoints.protocols import CODECS, Body
from rowleak.worker.endpoints.transport import RefusedError, Transport

__all__ = ["probabilities_hint", "query"]

PROGRESS_SECONDS = 0.2
# Encoding a batch holds up `progress`, so a batch has at most this many values.
BATCH_CELLS = 200_000
# A reply may take a fixed allowance, one for each row, and one for each probability.
REPLY_BYTES, ROW_BYTES, VALUE_BYTES = 1 << 20, 1024, 128


def query(
    endpoint: Endpoint,
    features: pd.DataFrame,
    *,
    allowed_hosts: Collection[str],
    seed: int,
    progress: Callable[[float], None],
) -> Predictions:
    """The endpoint's outputs for each row. An exception from `progress` stops every request."""
    if features.empty:
        raise TableError("The table has no rows or no feature columns to send to the endpoint.")
    progress(0)
    # Not asyncio.run, which on the way out would wait for a slow name look-up.
    with closing(asyncio.new_event_loop()) as loop:
        run = _Run(endpoint, features, allowed_hosts, seed)
        task = loop.create_task(run.send_all())
        try:
            while not task.done():
                loop.run_until_complete(asyncio.wait([task], timeout=PROGRESS_SECONDS))
                progress(run.batches_done / len(run.batches))
        finally:
            task.cancel()
            loop.run_until_complete(asyncio.gather(task, return_exceptions=True))
            loop.run_until_complete(loop.shutdown_asyncgens())
    return interpret(task.result(), run.classes)


def probabilities_hint(protocol: str) -> str:
    """How to get probabilities from a server that gave only labels."""
    return CODECS[protocol].probabilities_hint


class _Run:
    def __init__(
        self, endpoint: Endpoint, features: pd.DataFrame, allowed_hosts: Collection[str], seed: int
    ) -> None:
        self.features = features
        self.codec = CODECS[endpoint.protocol]
        self.classes = tuple(endpoint.classes or ())
        self.concurrency = endpoint.concurrency
        width = features.shape[1] + len(self.classes)
        size = max(1, min(endpoint.batch_size, BATCH_CELLS // width))
        self.batches = shuffled_batches(features, size, seed)
        reply_bytes = REPLY_BYTES + size * (ROW_BYTES + VALUE_BYTES * len(self.classes))
        self.transport = Transport(endpoint, allowed_hosts, reply_bytes)
        self.outputs: NDArray[Any] = np.empty(0)
        self.plain = False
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
        usual, plain = self._body(rows, plain=False), self._body(rows, plain=True)
        try:
            return await self.transport.post(usual)
        except RefusedError:
            if repr(plain) == repr(usual):
                raise
        reply = await self.transport.post(plain)
        # An outage that has just ended must not leave us with labels in place of probabilities.
        with suppress(RefusedError):
            return await self.transport.post(usual, attempts=1)
        self.plain = True
        return reply

    async def _send(self, batches: Iterator[Ints]) -> None:
        for rows in batches:
            self._keep(rows, await self.transport.post(self._body(rows, plain=self.plain)))

    def _body(self, rows: Ints, *, plain: bool) -> Body:
        return self.codec.encode(self.features.iloc[rows], bool(self.classes), plain)

    def _keep(self, rows: Ints, reply: Any) -> None:
        outputs = batch_outputs(self.codec.decode(reply), rows, self.classes)
        if not self.batches_done:
            self.outputs = np.empty((len(self.features), *outputs.shape[1:]), outputs.dtype)
        if outputs.ndim != self.outputs.ndim:
            raise EndpointError("The endpoint gave probabilities for some batches but not others.")
        self.outputs[rows] = outputs
        self.batches_done += 1
