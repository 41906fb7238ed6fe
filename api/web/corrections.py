"""What went wrong in a job, which field of which form can mend it, and so where to lead next."""

from dataclasses import dataclass

from rowleak import wording
from rowleak.api.web import draft
from rowleak.api.web.forms import FAULT_OF, Fields, fields_named
from rowleak.core.result import Result
from rowleak.schemas.jobs import JobRead

TABLES = ("dataset", "members_dataset", "non_members_dataset")
# The fields to suspect where a message names none, by the error's code or the check's name.
SUSPECTS = {
    "invalid_model": ("model",),
    "invalid_table": TABLES,
    "empty_file": TABLES,
    "model_table_mismatch": (*TABLES, "model"),
    "sides": ("member_column", *TABLES),
    "trained_on_members": ("model", *TABLES),
    "control": ("model", *TABLES),
    "attacks": ("attacks", "time_budget_seconds"),
    "whole_file": ("model",),
}
# The fields of the form that starts a repair.
OF_A_REPAIR = ("below", "mu", "feature_columns", "person_column", "collected_columns")


@dataclass(frozen=True)
class Faults:
    """Why a job failed, or why its checks did, and the fields that are likeliest to be at fault."""

    messages: list[str]
    # Each field with the message that is about it, the likeliest first.
    fields: dict[str, str]

    @property
    def step(self) -> str:
        """The form that has the likeliest field: "files" or "columns"."""
        return "files" if next(iter(self.fields), None) in draft.ROLES else "columns"

    @property
    def in_repair_form(self) -> bool:
        """Whether a repair could succeed on the same files, once that form is filled in anew."""
        return not self.fields or not self.fields.keys().isdisjoint(OF_A_REPAIR)

    def as_items(self) -> list[tuple[str, str]]:
        """The same as fields of a form, which `render` shows and marks."""
        marks = [(FAULT_OF + field, message) for field, message in self.fields.items()]
        return [*(("earlier", message) for message in self.messages), *marks]


def faults_of(job: JobRead) -> Faults:
    """Those of a job that has ended. There are none if all went well."""
    causes = [(job.error.code, job.error.message)] if job.error else []
    if job.result:
        causes = [(check.name, check.detail) for check in wording.failed_checks(job.result)]
    form = draft.to_fields(job.request)
    fields: dict[str, str] = {}
    # A file that the job did not have cannot be at fault, though a preprocessor may be missing.
    absent: set[str] = {role for role in draft.ROLES if role not in (*job.inputs, "preprocessor")}
    absent |= set() if "dataset" in job.inputs else {"member_column"}
    for code, message in causes:
        named = fields_named(message, form)
        # Whatever a refusal of a model suggests in its place, the file is what has to change.
        if code in ("invalid_model", "whole_file"):
            named = [name for name in named if name in ("model_object", "weight_column")]
        for field in [one for one in named or SUSPECTS.get(code, ()) if one not in absent]:
            fields.setdefault(field, message)
    return Faults([message for _, message in causes], fields)


def repair_form(job: JobRead) -> Fields:
    """The form that starts a repair, filled in as this job was."""
    chosen = job.request.model_dump(include=set(OF_A_REPAIR), exclude_none=True)
    items = [
        (name, "\n".join(value) if isinstance(value, list) else str(value))
        for name, value in chosen.items()
    ]
    return Fields([*items, *faults_of(job).as_items() * (job.error is not None)])


def _needs_another_mu(result: Result) -> bool:
    """Whether this is a repair whose model does not predict, or whose ceiling is too high."""
    return wording.is_useless(result) or bool(result.repair and result.repair.below is None)


def may_repair(job: JobRead) -> bool:
    """Whether a repair of the job's files can work, and would help."""
    if job.request.label_column is None or job.request.member_count is not None:
        return False
    if job.result is None:
        return job.kind == "repair"
    if _needs_another_mu(job.result):
        return True
    # A repaired model's file needs no reading, so a repair also clears a file that was unread.
    unread = [check.name for check in wording.failed_checks(job.result)] == ["whole_file"]
    is_original = job.result.guarantee is None and bool(job.result.attacks)
    return wording.needs_repair(job.result) or (unread and is_original and "model" in job.inputs)


def main_action(job: JobRead) -> str | None:
    """Where the main button leads: "files", "columns", "new_file" or "repair".

    None if nothing is amiss.
    """
    faults, result = faults_of(job), job.result
    if result is None:
        return "repair" if job.kind == "repair" and faults.in_repair_form else faults.step
    if _needs_another_mu(result):
        return "repair"
    # No option makes an attack read more of a file. Any other failed check is put right first.
    if {check.name for check in wording.failed_checks(result)} - {"whole_file"}:
        return faults.step
    # Saving the same model in another way costs no accuracy, so it comes before a repair.
    serves = result.verdict and result.verdict.by_access["query"].risk in wording.PASSES
    if serves and wording.needs_repair(result) and wording.without_optimiser(result):
        return "new_file"
    if may_repair(job):
        return "repair"
    if faults.messages or wording.disclosures(result):
        return "files"
    if job.risk == "inconclusive":
        # A model that cannot be run needs prediction columns. Otherwise more rows are needed.
        return "files" if result.attacks else "columns"
    return "columns" if job.risk is None else None
