"""Datasets and models."""

from datetime import datetime
from typing import Literal

from rowleak.core.options import Name
from rowleak.core.result import Guarantee
from rowleak.schemas.base import Failure, PageQuery, Reply
from rowleak.schemas.endpoints import Endpoint

Kind = Literal["dataset", "model"]


class ArtifactVersion(Reply):
    """One version of a dataset or a model."""

    id: str
    name: str
    version: int
    """Counts the uploads under this name, from 1."""
    sha256: str
    """Of the file, or of an endpoint's registration."""


class ArtifactRead(ArtifactVersion):
    """A stored dataset or model."""

    size_bytes: int
    created_at: datetime
    endpoint: Endpoint | None = None
    """For a deployed model, which has no file."""
    guarantee: Guarantee | None = None
    """For a model that this service repaired. Only those can be downloaded."""


class ArtifactQuery(PageQuery):
    """With a name, the versions of that one."""

    name: Name | None = None


class Columns(Reply):
    """A dataset's column names. Both fields are null until a worker has looked at the file."""

    names: list[str] | None = None
    error: Failure | None = None
