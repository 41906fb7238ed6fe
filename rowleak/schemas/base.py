"""Types that the wire schemas share."""

from typing import Annotated, Generic, TypeVar

from pydantic import BaseModel, Field, StringConstraints

from rowleak.core.options import Name, Request  # noqa: F401

Id = Annotated[str, StringConstraints(min_length=1, max_length=64, pattern=r"^[A-Za-z0-9_-]+$")]
SecretName = Annotated[
    str, StringConstraints(max_length=200, pattern=r"^ROWLEAK_SECRET_[A-Z0-9_]+$")
]
Url = Annotated[str, StringConstraints(max_length=2000, pattern=r"^https?://[\x21-\x7e]+$")]

Item = TypeVar("Item")


class PageQuery(Request):
    limit: int = Field(default=50, ge=1, le=1000)
    cursor: Id | None = Field(default=None, description="The `next_cursor` of the page before.")


class Page(BaseModel, Generic[Item]):
    items: list[Item]
    next_cursor: str | None = None


class Problem(BaseModel):
    """An RFC 9457 problem document."""

    type: str = "about:blank"
    title: str
    status: int
    detail: str
    code: str


class Failure(BaseModel):
    code: str
    message: str
