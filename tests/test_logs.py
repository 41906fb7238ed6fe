import json
import subprocess
import sys

PROGRAM = """
import logging, threading, warnings
from rowleak.logs import configure_logging

def fail():
    raise ValueError(cell)

cell = "patient-" + "17"
configure_logging()
logging.getLogger("rowleak.worker").info("job started", extra={"job_id": "j"})
warnings.warn(f"cannot serialize: {cell}")
logging.getLogger("some_library").error(f"bad value {cell}")
thread = threading.Thread(target=fail)
thread.start(), thread.join()
fail()
"""


def test_every_line_is_json_and_none_quotes_a_library():
    log = subprocess.run([sys.executable, "-c", PROGRAM], capture_output=True, text=True).stderr
    assert "patient-17" not in log
    ours, warning, library, *crashes = map(json.loads, log.splitlines())
    assert ours.pop("time").endswith("+00:00")
    expected = {"level": "info", "logger": "rowleak.worker", "message": "job started"}
    assert ours == expected | {"job_id": "j"}
    assert warning["message"].endswith("UserWarning") and library["logger"] == "some_library"
    assert [(one["exception"], one["stack"][-1][-4:]) for one in crashes] == [
        ("ValueError", "fail")
    ] * 2
