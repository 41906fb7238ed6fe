"""A model server on loopback that speaks all four protocols.

with MockServer(estimator) as server:
    request = server.registration("mlflow")   # url, protocol and classes
    allowed_hosts = [server.host]
    server.estimator = leakier                # takes effect at the next request
"""

import json
import threading
import time
from contextlib import suppress
from dataclasses import dataclass, field
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

import numpy as np
import pandas as pd

PROTOCOLS = ("mlflow", "kserve-v1", "kserve-v2", "tf-serving")


@dataclass
class Request:
    protocol: str
    headers: object
    body: dict
    time: float

    @property
    def frame(self):
        if self.protocol == "mlflow":
            return pd.DataFrame(**self.body["dataframe_split"])
        if self.protocol == "kserve-v2":
            return pd.DataFrame({one["name"]: _v2_column(one) for one in self.body["inputs"]})
        instances = self.body["instances"]
        if isinstance(instances[0], list):
            return pd.DataFrame(instances)
        if self.protocol == "kserve-v1":
            return pd.DataFrame([{k: v for k, [v] in row.items()} for row in instances])
        return pd.DataFrame(instances).replace("", np.nan)


@dataclass
class Reply:
    """`body` is JSON or bytes. `drip` is a pause before each byte; `cut` ends after that many."""

    body: object = b""
    status: int = 200
    headers: dict = field(default_factory=dict)
    drip: float = 0
    cut: int | None = None


class MockServer:
    """`intercept(request)` may return a Reply to send in place of the estimator's.

    `inputs` are those in the V2 metadata. `tls` is a server's SSLContext.
    """

    def __init__(self, estimator=None, *, labels_only=False, intercept=None, inputs=(), tls=None):
        self.metadata = Reply({"name": "model", "inputs": inputs})
        self.scheme = "https" if tls else "http"
        self.estimator = estimator
        self.labels_only = labels_only
        self.intercept = intercept
        self.requests = []
        self.closing = threading.Event()
        self.http = ThreadingHTTPServer(("127.0.0.1", 0), _Handler)
        self.http.mock = self
        if tls:
            self.http.socket = tls.wrap_socket(self.http.socket, server_side=True)
        self.host = f"127.0.0.1:{self.http.server_port}"

    def __enter__(self):
        threading.Thread(target=self.http.serve_forever, args=(0.01,), daemon=True).start()
        return self

    def __exit__(self, *_):
        self.closing.set()
        self.http.shutdown()
        self.http.server_close()

    def url(self, protocol="mlflow"):
        return f"{self.scheme}://{self.host}/{protocol}" + "/infer" * (protocol == "kserve-v2")

    def registration(self, protocol="mlflow"):
        """The body of POST /v1/models/endpoints, without its name."""
        classes = getattr(self.estimator, "classes_", None)
        return {
            "url": self.url(protocol),
            "protocol": protocol,
            "classes": None if classes is None else classes.tolist(),
        }

    def answer(self, request):
        estimator = self.estimator
        proba = hasattr(estimator, "predict_proba") and not self.labels_only
        if request.protocol == "kserve-v2":
            if "outputs" in request.body and not proba:
                return Reply({"error": "no such output"}, 400)
            proba = "outputs" in request.body
        name = "predict_proba" if proba else "predict"
        try:
            outputs = np.asarray(getattr(estimator, name)(request.frame))
        except (ValueError, KeyError) as error:
            return Reply({"error": str(error), "request": request.body}, 400)
        if request.protocol != "kserve-v2":
            return Reply({"predictions": outputs.tolist()})
        tensor = {"name": name, "shape": outputs.shape, "data": outputs.ravel().tolist()}
        return Reply({"outputs": [tensor]})


class _Handler(BaseHTTPRequestHandler):
    protocol_version = "HTTP/1.1"
    disable_nagle_algorithm = True

    def handle(self):
        with suppress(ConnectionError):
            super().handle()

    def do_POST(self):
        mock = self.server.mock
        length = int(self.headers["Content-Length"])
        if len(content := self.rfile.read(length)) < length:
            raise ConnectionError
        protocol = self.path.split("/")[1]
        request = Request(protocol, self.headers, json.loads(content), time.monotonic())
        mock.requests.append(request)
        self._reply((mock.intercept and mock.intercept(request)) or mock.answer(request))

    def do_GET(self):
        self._reply(self.server.mock.metadata if self.path == "/kserve-v2" else Reply(status=404))

    def _reply(self, reply):
        body = reply.body if isinstance(reply.body, bytes) else json.dumps(reply.body).encode()
        self.close_connection = reply.cut is not None
        if reply.cut == 0:
            return
        self.send_response(reply.status)
        for name, value in ({"Content-Length": len(body)} | reply.headers).items():
            self.send_header(name, str(value))
        self.end_headers()
        for part in [bytes([byte]) for byte in body] if reply.drip else [body[: reply.cut]]:
            self.server.mock.closing.wait(reply.drip)
            self.wfile.write(part)

    def log_message(self, *_):
        pass


def _v2_column(tensor):
    types = {"BOOL": bool, "INT64": int, "FP32": "float32", "FP64": float, "BYTES": "str"}
    return pd.Series(tensor["data"], dtype=types[tensor["datatype"]])
