"""Commands that start a worker of their own, on one home."""

import io
import json
import subprocess
from contextlib import ExitStack

from rowleak.schemas.endpoints import EndpointCreate
from rowleak.schemas.jobs import JobRequest
from rowleak.store import jobs
from tests.harness import fabricate
from tests.harness.held import TABLE, HeldModel
from tests.harness.processes import eventually
from tests.harness.service import ROWLEAK, clean_environment, run_cli


def test_a_command_runs_its_own_job_and_leaves_the_others_alone(tmp_path):
    table = tmp_path / "table.csv"
    TABLE.assign(email="a@b.test").to_csv(table, index=False)
    with HeldModel() as model, ExitStack() as stack:
        stack.callback(model.release)
        backend = fabricate.new_backend(tmp_path, allowed_hosts=model.host)
        backend.register_endpoint(EndpointCreate(name="held", **model.registration()))
        dataset = backend.store_file("dataset", io.BytesIO(table.read_bytes()), name="other")
        other = backend.submit(JobRequest(dataset_id=dataset.id, **fabricate.PREDICTED))
        env = clean_environment(home=backend.settings.home, allowed_hosts=model.host)
        audit = ["audit", table, "--model-name", "held", "--label", "y", "--member", "member"]
        features = list(model.estimator.feature_names_in_)
        named = [word for name in features for word in ("--feature", name)]
        command = [*ROWLEAK, *audit, *named, "--attack", "error_sort", "--json"]
        slow = stack.enter_context(subprocess.Popen(command, env=env, stdout=subprocess.PIPE))
        stack.callback(slow.kill)
        eventually(lambda: model.requests or slow.poll() is not None)

        unnamed = run_cli(*audit, env=env)
        assert unnamed.returncode == 1 and "no row was sent" in unnamed.stderr
        model.release()
        job = json.loads(slow.communicate()[0])

    assert (job["status"], job["attempt"]) == ("succeeded", 1)
    assert [list(request.frame) for request in model.requests] == [features]
    with backend.database.read() as session:
        assert jobs.read(session, other.id).attempt == 0
