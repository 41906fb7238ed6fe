"""A deployed model as the child sees it. The child has no network, so the worker asks for it."""

import time

import numpy as np
import pandas as pd
import pyarrow as pa

from rowleak.core.model import Description, Inputs, Model, Predictions
from rowleak.worker.sandbox.exchange import Exchange, Reply

POLL_SECONDS = 0.02


class RemoteModel(Model):
    def __init__(self, exchange: Exchange, protocol: str) -> None:
        self._exchange = exchange
        self.description = Description(format=protocol, type="deployed model")
        self.inputs = Inputs()

    def predict(self, features: pd.DataFrame) -> Predictions:
        self._exchange.write_table("features", pa.Table.from_pandas(features, preserve_index=True))
        while (reply := self._exchange.peek(Reply)) is None:
            time.sleep(POLL_SECONDS)
        self._exchange.withdraw(Reply)
        values = np.load(self._exchange.folder / "predictions.npy")
        return Predictions(reply.kind, values, reply.classes)


def answer(exchange: Exchange, predictions: Predictions) -> None:
    """The worker's side: hand the child what the endpoint said."""
    np.save(exchange.folder / "predictions.npy", predictions.values)
    exchange.post(Reply(kind=predictions.kind, classes=predictions.classes))
