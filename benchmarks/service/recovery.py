"""How long a cancel and each recovery take, with default settings."""

import time

from benchmarks import soak
from tests.harness.held import HeldModel
from tests.harness.processes import eventually, is_gone
from tests.harness.stacks import running


def recovery(stack):
    faults = [soak.kill_child, soak.kill_worker, soak.terminate_worker, soak.kill_everything]
    if stack == "distributed":
        faults += [soak.restart_redis, soak.restart_postgres]
    with HeldModel() as model, running(stack, allowed_hosts=model.host) as service:
        job_id = model.start_job(service.client)
        [child], started = service.children(), time.monotonic()
        service.client.cancel(job_id)
        eventually(lambda: is_gone(child))
        yield "cancel to the child's end, s", time.monotonic() - started
        for fault in faults:
            job_id, started = model.start_job(service.client), time.monotonic()
            fault(service, [])
            model.release()
            service.start().client.result(job_id)
            yield f"{fault.__name__} to the job's result, s", time.monotonic() - started
