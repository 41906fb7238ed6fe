import pytest

from rowleak.core import audit
from rowleak.schemas.base import Failure
from rowleak.schemas.schedules import AlertQuery, ScheduleChange, ScheduleCreate
from rowleak.store import alerts, jobs, lifecycle
from tests.harness.fabricate import (
    COLUMNS,
    PREDICTED,
    claim,
    finish,
    predicted,
    store,
    succeed,
    write_audit,
)


@pytest.fixture
def schedule(backend):
    job = {"dataset_id": store(backend).id, **PREDICTED}
    return backend.create_schedule(ScheduleCreate(name="s", cron="0 0 1 1 *", job=job))


def reasons_of(backend, job_id):
    with backend.database.read() as session:
        return [a.reasons for a in alerts.page(session, AlertQuery()).items if a.job_id == job_id]


def run(backend, schedule, leak):
    job = backend.run_schedule_now(schedule.id)
    risk = None if leak else "none_found"
    return reasons_of(backend, finish(backend, job.id, predicted(2000, leak=leak), risk=risk))


def test_the_threshold_alerts_when_it_is_crossed_and_growth_whenever_it_happens(backend, schedule):
    both = [["threshold_reached", "leakage_grew"]]
    leaks = [0, 0, 0.3, 0.3, 0.9, 0, 0.3]
    expected = [[], [], both, [], [["leakage_grew"]], [], both]
    assert [run(backend, schedule, leak) for leak in leaks] == expected


def test_a_model_that_leaks_from_the_start_alerts_and_so_does_a_new_threshold(backend, schedule):
    assert run(backend, schedule, 0.5) == [["threshold_reached"]]
    backend.change_schedule(schedule.id, ScheduleChange(alert_threshold="high"))
    assert run(backend, schedule, 0.5) == [["threshold_reached"]]


@pytest.mark.parametrize(("ruled_out", "reasons"), [(True, []), (False, [["inconclusive"]])])
def test_medium_is_silent_under_a_high_threshold_only_if_it_rules_out_high(
    backend, schedule, ruled_out, reasons
):
    backend.change_schedule(schedule.id, ScheduleChange(alert_threshold="high"))
    held = claim(backend, backend.run_schedule_now(schedule.id).id)
    found = write_audit(backend, held)
    found.result.verdict.risk, found.result.verdict.rules_out_high = "medium", ruled_out
    assert succeed(backend, held, found)
    assert reasons_of(backend, held.job_id) == reasons


def test_a_failed_run_alerts_and_is_passed_over_by_the_next_comparison(backend, schedule):
    first = finish(backend, backend.run_schedule_now(schedule.id).id)
    held = claim(backend, backend.run_schedule_now(schedule.id).id)
    with backend.database.write() as session:
        lifecycle.fail(session, held, Failure(code="invalid_table", message="labels: a, b"))
    third = finish(backend, backend.run_schedule_now(schedule.id).id)
    assert reasons_of(backend, held.job_id) == [["audit_failed"]]
    with backend.database.read() as session:
        assert jobs.read(session, third).comparison.previous_job_id == first
        assert "labels" not in str(alerts.page(session, AlertQuery()).items[0].payload)


def test_sampling_noise_is_not_growth():
    tables = [predicted(600, seed=seed) for seed in range(12)]
    results = [audit(None, table, **PREDICTED).result for table in tables]
    pairs = [(before, after) for before in results for after in results if before is not after]
    assert sum(bool(alerts.growth(*pair)) for pair in pairs) <= 0.02 * len(pairs)


def test_a_verdict_that_turns_inconclusive_alerts_once_and_so_does_its_return(backend, schedule):
    def run_on(table):
        job_id = finish(backend, backend.run_schedule_now(schedule.id).id, table)
        return [
            one for reasons in reasons_of(backend, job_id) for one in reasons if [one] in states
        ]

    states = ["inconclusive"], ["threshold_reached"]
    unsure, leaking = predicted(30), predicted(600, leak=1)
    tables = [unsure, unsure, leaking, leaking, unsure, leaking]
    assert [run_on(table) for table in tables] == [states[0], [], states[1], [], *states]


def test_a_schedule_moved_to_another_model_reports_no_growth(backend, schedule):
    def comparison(model_name, leak):
        job = {"dataset_name": "file", "model_name": model_name, **COLUMNS}
        store(backend, "model", name=model_name)
        backend.change_schedule(schedule.id, ScheduleChange(job=job))
        job_id = finish(backend, backend.run_schedule_now(schedule.id).id, predicted(leak=leak))
        with backend.database.read() as session:
            return jobs.read(session, job_id).comparison

    assert comparison("a", 0) is None and comparison("b", 0.4) is None
    assert comparison("b", 1).grew
