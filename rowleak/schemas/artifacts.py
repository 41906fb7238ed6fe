"""Datasets and models."""

from datetime import datetime
from typing import Literal

from pydantic import BaseModel, ConfigDict, Field

from rowleak.core.options import Name
from rowleak.schemas.base import Failure, PageQuery
from rowleak.schemas.endpoints import Endpoint

Kind = Literal["dataset", "model"]


class ArtifactVersion(BaseModel):
    model_config = ConfigDict(from_attributes=True)

    id: str
    name: str
    version: int = Field(description="Counts the uploads under this name, from 1.")
    sha256: str = Field(description="Of the file, or of an endpoint's registration.")


class ArtifactRead(ArtifactVersion):
    size_bytes: int
    created_at: datetime
    endpoint: Endpoint | None = None


class ArtifactQuery(PageQuery):
    name: Name | None = None


class Columns(BaseModel):
    """A dataset's column names. Both fields are null until a worker has looked at the file."""

    names: list[str] | None = None
    error: Failure | None = None
