"""The options of a request, each defined once.

To add one, add a field here, with a docstring. The API, the command line, schedules and the form
follow, through `OPTIONS`. A test then asks for it in the signatures of `rowleak.audit` and
`rowleak.repair`. A field that names columns ends in `_column` or `_columns`.

A message names an option by its field, in backticks if that is a single word, as in `attacks`. The
command line and the form then show their own name for it.
"""

from collections.abc import Iterator
from dataclasses import dataclass
from typing import Annotated, Any, Literal, Self, TypeVar

from pydantic import (
    BaseModel,
    ConfigDict,
    Field,
    StringConstraints,
    ValidationError,
    model_validator,
)

from rowleak.core.registry import MOST_RELEASES, AttackName
from rowleak.errors import InputError, describe_invalid

# PostgreSQL cannot store NUL, and no name needs a control character.
Name = Annotated[
    str, StringConstraints(min_length=1, max_length=200, pattern=r"^[^\x00-\x1f\x7f]+$")
]
Column = Annotated[str, StringConstraints(min_length=1, max_length=1000, pattern=r"^[^\x00]+$")]
Columns = Annotated[list[Column], Field(min_length=1)]
Attacks = Annotated[list[AttackName], Field(min_length=1)]
Id = Annotated[str, StringConstraints(min_length=1, max_length=64, pattern=r"^[A-Za-z0-9_-]+$")]
Schema = TypeVar("Schema", bound=BaseModel)
TWIN_NEEDS = (
    "With no non-members, a twin is trained and audited, which needs the model's file and "
    "label_column. Give those, or rows that the model never saw."
)

FIT_OPTIONS = ("weight_column", "exposure_column", "offset_column")
# These describe the audited model, and do not hold for the replacement that a repair trains.
OF_THE_ORIGINAL = {"prediction_columns", "feature_columns", "model_object", "attacks", *FIT_OPTIONS}


@dataclass(frozen=True)
class Shown:
    """An option's flag and its label on a form, where these are not simply its name."""

    flag: str = ""
    label: str = ""


class Request(BaseModel):
    """A request body. A misspelt field is refused, never ignored."""

    model_config = ConfigDict(use_attribute_docstrings=True, extra="forbid", allow_inf_nan=False)


class FrameOptions(Request):
    """The options of an audit whose model and table are already in memory."""

    label_column: Annotated[Column | None, Shown("--label")] = None
    """What the model predicts. Without it a leak can be shown, but never ruled out."""
    member_column: Annotated[Column | None, Shown("--member")] = None
    """Marks the training rows."""
    member_count: Annotated[int | None, Shown(label="Number of training rows")] = Field(
        default=None, ge=1, le=10**12
    )
    """Replaces `member_column` when the truth is unknown. There is then no verdict."""
    prediction_columns: Annotated[Columns | None, Shown("--predictions")] = None
    """Replaces the model, or goes with a file that cannot be run. One column is the probability of
    the greater of two labels, or a regressor's value. Several are one for each class."""
    feature_columns: Annotated[Columns | None, Shown("--feature")] = None
    """The model's inputs, in the order of training, where it does not name them itself."""
    id_column: Annotated[Column | None, Shown("--id")] = None
    """Becomes each score's `row_id`. If its values repeat, it is also the `person_column`."""
    person_column: Annotated[Column | None, Shown("--person")] = None
    """Rows with the same value belong to one person, who is then the unit of every figure."""
    weight_column: Annotated[Column | None, Shown("--weight")] = None
    """The sample weights that the model was fitted with. Non-members need theirs too."""
    exposure_column: Annotated[Column | None, Shown("--exposure")] = None
    """Each row's exposure, such as years at risk, whose logarithm was an offset in training."""
    offset_column: Annotated[Column | None, Shown("--offset")] = None
    """What was added to each row's raw score in training, such as init_score or base_margin."""
    group_columns: Annotated[list[Column], Shown("--group")] = Field(default=[], max_length=10)
    """Results are also given for each value of these."""
    secret_columns: Annotated[list[Column], Shown("--secret")] = Field(default=[], max_length=10)
    """Inputs of the model, or its label, to try to work out for a person whose other cells are
    known."""
    attacks: Annotated[Attacks | None, Shown("--attack")] = None
    """By default, every one that applies. A verdict below `medium` needs them all."""
    seed: int = Field(default=0, ge=0, lt=2**31)
    """The same inputs and seed give the same scores."""
    time_budget_seconds: Annotated[float, Shown("--time-budget", "Time budget in seconds")] = Field(
        default=600, gt=0, le=86_400
    )
    """A large job does less work to fit this, and an attack that overruns is stopped."""

    def named_columns(self) -> Iterator[tuple[str, str]]:
        """Each column that the request names, after the field that names it."""
        for field, value in self:
            if value and field.endswith(("_column", "_columns")):
                names = [value] if isinstance(value, str) else value
                yield from ((field, name) for name in names)

    def fit_columns(self) -> dict[str, str]:
        """By option, the columns that hold what `fit` was given beside features and labels."""
        return {option: name for option in FIT_OPTIONS if (name := getattr(self, option))}

    def check_membership(self, *, own_table: bool) -> None:
        """Membership has one source. `own_table` says that the members are a table of their own."""
        if own_table + (self.member_column is not None) + (self.member_count is not None) != 1:
            raise InputError(
                "Say who trained the model in one way: with member_column, with member_count, or "
                "by giving the training rows as a table of their own."
            )

    def check_against(
        self, *, has_model: bool, two_tables: bool, members_alone: bool = False
    ) -> None:
        """Refuse the options unless there is something to audit, and membership has one source."""
        if not (has_model or self.prediction_columns):
            raise InputError("Give a model or prediction_columns.")
        self.check_membership(own_table=two_tables or members_alone)
        if members_alone and self.prediction_columns:
            raise InputError(TWIN_NEEDS)
        if self.prediction_columns and not self.label_column:
            raise InputError("prediction_columns needs label_column.")


class AuditOptions(FrameOptions):
    """Everything about an audit but its files."""

    model_object: Annotated[Name | None, Shown(label="Model\u2019s name in its file")] = None
    """Picks one of several models in a file."""
    dataset_object: Annotated[Name | None, Shown(label="Sheet or R data frame")] = None
    """Picks a sheet or an R data frame."""
    members_object: Annotated[
        Name | None, Shown("--train-object", "Sheet of the training rows")
    ] = None
    """Replaces `dataset_object` for the table of members."""
    non_members_object: Annotated[
        Name | None, Shown("--test-object", "Sheet of the other rows")
    ] = None
    """Replaces `dataset_object` for the table of non-members."""
    encoding: Annotated[Name | None, Shown(label="Text encoding")] = None
    """The encoding of a text table, such as cp1252, where its bytes leave that open."""
    earlier_job_ids: Annotated[list[Id], Shown("--earlier", "Audits of earlier releases")] = Field(
        default=[], max_length=MOST_RELEASES
    )
    """The job ids of other releases to judge the model together with. Earlier versions of its name
    count without this, once a decision to serve or publish them is recorded."""


class RepairOptions(FrameOptions):
    """The options of an audit, and how much the repaired model may give away."""

    below: Annotated[Literal["high", "medium"] | None, Shown(label="Ceiling")] = None
    """The risk that no attack on the repaired model can reach. By default, high."""
    mu: Annotated[float | None, Shown(label="Own value of μ")] = Field(default=None, ge=0.01, le=20)
    """Replaces `below`: μ of Gaussian differential privacy. More keeps more accuracy."""
    collected_columns: Annotated[
        list[str] | None, Shown("--collected", "Columns that are as collected")
    ] = None
    """Columns that are as collected, though they look encoded or scaled. It rests on your word."""

    @model_validator(mode="after")
    def _can_train_to_one_ceiling(self) -> Self:
        if self.label_column is None or self.member_count is not None:
            raise InputError(
                "A repair trains on the members, so it needs label_column, and must know which "
                "they are. Give member_column or a table of members in place of member_count."
            )
        if self.below is not None and self.mu is not None:
            raise InputError("Give `below` or `mu`, and not both.")
        return self


class AuditAndRepairOptions(AuditOptions, RepairOptions):
    """Everything about a repair but its files."""


class Option:
    """A field of a request, described for the command line and the form."""

    def __init__(self, name: str, schema: dict[str, Any]) -> None:
        marks = AuditAndRepairOptions.model_fields[name].metadata
        shown = next((mark for mark in marks if isinstance(mark, Shown)), Shown())
        self.flag = shown.flag or f"--{name.replace('_', '-')}"
        self.label = shown.label or name.replace("_", " ").capitalize()
        self.help: str = " ".join(schema["description"].split())
        self.default = schema["default"]
        value = schema.get("anyOf", [schema])[0]
        self.repeated = "items" in value
        self.names_columns = name.endswith(("_column", "_columns"))
        # The JSON schema of one value.
        self.item: dict[str, Any] = value.get("items", value)


_SCHEMAS = AuditAndRepairOptions.model_json_schema()["properties"]
OPTIONS = {name: Option(name, schema) for name, schema in _SCHEMAS.items()}


def build(schema: type[Schema], **fields: Any) -> Schema:
    """A request from a Python caller's arguments, or an InputError that names the wrong ones."""
    # A data frame's columns may be named by numbers, and one name is not a list of its letters.
    for name, value in fields.items():
        if value is None or name not in OPTIONS:
            continue
        if OPTIONS[name].repeated:
            fields[name] = [str(value)] if isinstance(value, str | int) else list(map(str, value))
        elif OPTIONS[name].names_columns:
            fields[name] = str(value)
    try:
        return schema(**fields)
    except ValidationError as error:
        raise InputError(describe_invalid(error.errors()), code="invalid_request") from None
