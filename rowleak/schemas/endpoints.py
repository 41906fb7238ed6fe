"""Deployed models that are reached over HTTP."""

from typing import Literal
from urllib.parse import urlsplit

from pydantic import Field, field_validator

from rowleak.core.options import Name, Request
from rowleak.schemas.base import SecretName, Url

Protocol = Literal["mlflow", "kserve-v1", "kserve-v2", "tf-serving"]
RESERVED_HEADERS = ("host", "content-", "transfer-", "accept", "connection", "upgrade", "expect")


class Endpoint(Request):
    """Where a model is served, and how to ask it."""

    url: Url = Field(examples=["http://models.internal:5000/invocations"])
    protocol: Protocol
    classes: list[bool | int | float | Name] | None = Field(
        default=None,
        min_length=2,
        max_length=10_000,
        description="The labels, in the order of the probabilities. Omit for a regressor.",
        examples=[[0, 1]],
    )
    credential: SecretName | None = Field(
        default=None,
        description="The worker's ROWLEAK_SECRET_* variable that holds the credential. It must be "
        "bound to this host.",
    )
    credential_header: str | None = Field(
        default=None,
        pattern=r"^[A-Za-z][A-Za-z0-9-]{0,99}$",
        description="A header to carry the credential as it is, in place of a bearer token.",
        examples=["X-API-Key"],
    )
    batch_size: int = Field(default=256, ge=1, le=100_000)
    concurrency: int = Field(default=4, ge=1, le=32)
    timeout_seconds: float = Field(default=30, gt=0, le=600)

    @property
    def may_name_inputs(self) -> bool:
        """Whether the server can be asked for its inputs, which only one protocol provides for."""
        return self.protocol == "kserve-v2" and urlsplit(self.url).path.endswith("/infer")

    @field_validator("classes")
    @classmethod
    def _distinct(cls, classes: list[object] | None) -> list[object] | None:
        if classes and len(set(classes)) < len(classes):
            raise ValueError("a class is listed twice")
        return classes

    @field_validator("credential_header")
    @classmethod
    def _free_header(cls, header: str | None) -> str | None:
        if header and header.lower().startswith(RESERVED_HEADERS):
            raise ValueError("this header steers the request and cannot carry a credential")
        return header


class EndpointCreate(Endpoint):
    """An endpoint to store as the next version of a model."""

    name: Name = Field(examples=["churn"])
