"""Deployed models that are reached over HTTP."""

from typing import Literal

from pydantic import Field

from rowleak.schemas.base import Name, Request, SecretName, Url

Protocol = Literal["mlflow", "kserve-v1", "kserve-v2", "tf-serving"]


class Endpoint(Request):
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
        default=None, description="The worker's variable that holds the credential."
    )
    batch_size: int = Field(default=256, ge=1, le=100_000)
    concurrency: int = Field(default=4, ge=1, le=32)
    timeout_seconds: float = Field(default=30, gt=0, le=600)


class EndpointCreate(Endpoint):
    name: Name = Field(examples=["churn"])
