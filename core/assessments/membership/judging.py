"""From the attacks' scores and the truth to the checks and the verdicts."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace
from typing import Any

from rowleak.core.assessments.interface import Case
from rowleak.core.assessments.membership.evaluation import Evaluation
from rowleak.core.assessments.membership.summary import (
    NO_ATTACK,
    NOTHING_SHOWN,
    deciding_bounds,
    people_named,
    source,
    summarise,
    unjudged,
    upper_bounds,
)
from rowleak.core.assessments.verdict import join_sentences
from rowleak.core.attacks.running import Attempts
from rowleak.core.checks import ID_COLUMN, LABEL_COLUMN, least_level, naming
from rowleak.core.checks.control import check_control, check_file_control
from rowleak.core.checks.coverage import (
    NO_FILE,
    check_attacks,
    check_copies_weights,
    check_whole_file,
)
from rowleak.core.checks.proof import COVERED, ON_RECORD, Proof
from rowleak.core.checks.sides import Sides, check_sides
from rowleak.core.checks.training import Training, check_training
from rowleak.core.registry import ATTACKS, Access
from rowleak.core.result import (
    Breakdown,
    Check,
    FilePart,
    GroupName,
    Verdict,
)
from rowleak.core.runtime.arrays import Floats
from rowleak.core.statistics.baseline import Baseline
from rowleak.core.statistics.curve import row_order_accuracy
from rowleak.core.statistics.groups import Grouping, split
from rowleak.core.statistics.performance import performance
from rowleak.core.statistics.privacy import privacy_bound
from rowleak.core.statistics.truth import Truth
from rowleak.core.thresholds import HIGH, NONE

# The checks on the user's table and its sides. We draw a twin's sides ourselves, so its passing
# these says nothing about the user's inputs.
ON_INPUTS = ("sides", "trained_on_members", "control")


@dataclass(frozen=True)
class Subject:
    """What is audited: the user's model or its twin, and what is known before any attack."""

    sides: Sides
    # For a twin, the sentence that says so, and checks on the real model that replace its own.
    twin_notice: str | None = None
    known_checks: tuple[Check, ...] = ()
    # A twin that replaces a failed audit must rule out a high risk to report any less.
    takes_over: bool = False
    proof: Proof = field(default_factory=Proof)


class Judge:
    """Measures the attacks' scores against the true members, and makes the checks and verdicts."""

    def __init__(
        self,
        subject: Subject,
        case: Case,
        attempts: Attempts,
        scores: Mapping[str, Floats],
        parts: Sequence[FilePart],
    ) -> None:
        prepared, evidence = subject.sides.prepared, subject.sides.prepared.evidence
        assert prepared.member is not None
        columns, thresholds, seed = case.columns, case.thresholds, case.options.seed
        self._subject, self._attempts, self._scores = subject, attempts, scores
        self._parts, self._thresholds, self._seed = parts, thresholds, seed
        self._truth = truth = Truth(
            prepared.member, prepared.copies, evidence.people, subject.sides.counted
        )
        roles = {LABEL_COLUMN: columns.label, ID_COLUMN: columns.person}
        self._names = {words: each.name for words, each in roles.items() if each is not None}
        self._classes = None
        if columns.label is not None and evidence.predictions.kind != "values":
            self._classes = split(columns.label.take(prepared.rows), truth, is_label=True)
        self._by_column = [
            split(column.take(prepared.rows), truth, is_label=False)
            for _, column in columns.groups.items()
        ]
        reference = attempts.findings.get("reference")
        self._control = reference.control if reference else None
        self.fit_outside = fit = self._control.fit_outside if self._control else None
        self.baseline = Baseline(evidence, truth, prepared.alike, seed, fit_outside=fit)
        groups = [group for grouping in self._groupings() for group in grouping.groups]
        self.evaluation = Evaluation(scores, truth, groups, self.baseline, thresholds)
        self._weakened: Check | None = None
        self._on_inputs = self._check_inputs()
        self.checks = self._checks("file" if evidence.has_file else "query")

    def verdicts(self) -> dict[Access, Verdict]:
        """The verdicts on serving and on publishing."""
        return {"query": self._verdict("query"), "file": self._verdict("file")}

    def failed_for_serving(self) -> list[Check]:
        """The checks that fail with query access alone, and pass with the file."""
        passed = {check.name for check in self.checks if check.passed}
        return [
            check.model_copy(update={"detail": f"For serving: {check.detail}"})
            for check in self._checks("query")
            if not check.passed and check.name in passed
        ]

    def figures(self, attack: str) -> dict[str, Any]:
        """One attack's figures on the whole table."""
        figures = next(
            dict(each.figures) for each in self.evaluation.whole if each.attack == attack
        )
        if attack == "error_sort" and self._truth.people is None and self._truth.counted is None:
            rows = self._subject.sides.prepared.rows
            by_hand = row_order_accuracy(self._scores[attack], self._truth.member, rows)
            figures["row_order_accuracy"] = by_hand
        return figures

    def result_fields(self) -> dict[str, Any]:
        """The fields of `Result` that can be filled only where the members are known."""
        evidence, truth, classes = self._subject.sides.prepared.evidence, self._truth, self._classes
        return {
            "strongest_attack": self.evaluation.strongest(),
            "performance": performance(evidence, truth.member) if evidence.labelled else None,
            "privacy": privacy_bound(self._scores, truth, self.baseline.reach(None), self._seed),
            "covered_by_guarantee": list(COVERED) if self._subject.proof.rules_out_high else [],
            "blind_baseline": self.baseline.record(),
            "by_class": self._breakdown(classes) if classes and classes.groups else None,
            "by_group": {each.column: self._breakdown(each) for each in self._by_column},
        }

    def _groupings(self) -> list[Grouping]:
        return [self._classes, *self._by_column] if self._classes else self._by_column

    def _breakdown(self, grouping: Grouping) -> Breakdown:
        found = self.evaluation.breakdown(grouping.groups, least_level=least_level(self.checks))
        return found.model_copy(update={"note": grouping.note})

    def _attacks(self, access: Access) -> list[str]:
        every = access == "file" and self._subject.sides.prepared.evidence.has_file
        return [name for name, entry in ATTACKS.items() if every or entry.access == "query"]

    def _check_inputs(self) -> list[Check]:
        evidence, truth = self._subject.sides.prepared.evidence, self._truth
        proof = self._subject.proof
        if proof.rules_out_high:
            return []
        training = (
            Training(ON_RECORD, verified=True)
            if proof.guarantee
            else check_training(
                evidence,
                truth.member,
                swapped=self.evaluation.looks_swapped,
                has_recipe=bool(self._control and self._control.own_recipe),
            )
        )
        self._weakened = training.weakened or check_copies_weights(self._attempts, truth.member)
        control = check_control(
            self._control,
            evidence,
            truth,
            verified=training.verified,
            why_none=self._attempts.skipped.get("reference", ""),
        )
        # If the file shows that the members are wrong, they are as wrong for serving.
        on_file = control.passed and check_file_control(self._attempts.findings, truth)
        return [training.check, on_file or control]

    def _checks(self, access: Access) -> list[Check]:
        """The checks that failed, and those that were made on the user's own inputs and passed."""
        subject, names = self._subject, self._attacks(access)
        evidence, judgement = subject.sides.prepared.evidence, self.evaluation.judgement(names)
        attacks = check_attacks(self._attempts, names)
        checks = [
            check_sides(
                subject.sides.fault,
                self.baseline.columns,
                confounded=bool(judgement and judgement.confounded),
            ),
            *self._on_inputs,
            self._weakened if attacks.passed and self._weakened else attacks,
        ]
        proof = subject.proof
        if access == "file" and not proof.rules_out_high:
            read = proof.whole_file or check_whole_file(self._parts)
            checks.append(read if evidence.has_file else NO_FILE)
        if subject.twin_notice:
            on_real = [*subject.known_checks, *[ON_RECORD] * bool(proof.guarantee)]
            known = {} if proof.rules_out_high else {each.name: each for each in on_real}
            checks = [
                known.get(check.name, check) if check.passed else check
                for check in checks
                if not check.passed or check.name in known or check.name not in ON_INPUTS
            ]
        return [naming(check, self._names) for check in checks]

    def _verdict(self, access: Access) -> Verdict:
        names, checks = self._attacks(access), self._checks(access)
        ran = [name for name in names if name in self._scores]
        sentences = [check.detail for check in checks if not check.passed]
        sentences.append(self._subject.twin_notice or "")
        judgement = self.evaluation.judgement(ran)
        if judgement is None:
            return Verdict(risk="inconclusive", summary=join_sentences([*sentences, NO_ATTACK]))
        if proven := self._subject.proof.rules_out_high:
            judgement = replace(judgement, too_small=False)
        reading, group, least = judgement.reading, judgement.reading.group, least_level(checks)
        by_person, finding, bound = self._truth.people is not None, NOTHING_SHOWN, ""
        # If the inputs are wrong, finding nothing means nothing.
        if least < HIGH or reading.apparent > NONE:
            sentences.append(summarise(judgement, by_person=by_person))
            finding = people_named(judgement, by_person=by_person)
        else:
            sentences.append(NOTHING_SHOWN)
        risk = judgement.risk(HIGH if self._subject.takes_over and judgement.too_small else least)
        if risk == "none_found":
            bound = upper_bounds(reading.figures["intervals"], self._thresholds)
        elif risk != "inconclusive":
            bound = deciding_bounds(reading.bounds, reading.level, self._thresholds)
            sentences += [bound, source(self.evaluation.source(reading), self._parts)]
        if self._subject.takes_over and judgement.too_small:
            sentences.append("To settle that, give rows that the model never saw.")
        small = []
        if max(least, reading.level) < HIGH and not judgement.too_small:
            small = [
                unjudged(grouping, self.evaluation.too_small(grouping.groups, ran), proven=proven)
                for grouping in self._groupings()
            ]
        earned = least == NONE and not judgement.too_small
        return Verdict(
            risk=risk,
            rules_out_high=earned and risk not in ("high", "inconclusive"),
            attack=reading.attack,
            confounded=judgement.confounded,
            summary=join_sentences([*sentences, *small, f"Tried: {', '.join(ran)}."]),
            finding=finding,
            bound=bound,
            gaps=[] if proven else list(filter(None, small)),
            lower_bounds=dict(reading.bounds),
            group=GroupName(column=group.column, name=group.name) if group else None,
        )
