"""`rowleak demo`."""

from pathlib import Path

import click

from rowleak.cli.connection import connect
from rowleak.cli.display import show_job, show_repair
from rowleak.cli.options import WRITABLE
from rowleak.cli.terminal import say, wrote
from rowleak.cli.waiting import wait_or_cancel
from rowleak.core.result import Result


@click.command()
@click.option("--report", "report_path", type=WRITABLE, default="rowleak-report.html")
def demo(report_path: Path) -> None:
    """Train a model on scikit-learn's breast cancer table, audit it, and repair it."""
    with connect(with_worker=True) as client:
        from sklearn.datasets import load_breast_cancer
        from sklearn.ensemble import HistGradientBoostingClassifier
        from sklearn.model_selection import train_test_split

        patients = load_breast_cancer(as_frame=True).frame
        train, test = train_test_split(patients, test_size=0.5, random_state=0)
        say(f"Training a boosted model on {len(train)} of {len(patients)} breast cancer patients.")
        model = HistGradientBoostingClassifier(random_state=0)
        model.fit(train.drop(columns="target"), train["target"])
        say("Uploading it, and auditing it through HTTP and the queue.")
        files = (
            client.upload_model(model, name="demo", one_off=True),
            client.upload_dataset(train, name="demo-train", one_off=True),
            client.upload_dataset(test, name="demo-test", one_off=True),
        )
        job = wait_or_cancel(client, client.start_audit(*files, label="target"))
        result = job.require_result()
        say()
        show_job(job)
        _compare(result)
        client.result(job.id).report(report_path)
        wrote(report_path)

        say("Repairing it: training a replacement with a proven ceiling on every attack.")
        job = wait_or_cancel(client, client.start_repair(*files, label="target"))
        repaired = client.result(job.id)
        assert repaired.repair is not None
        say()
        show_repair(repaired.repair)
        say(f"For both in full: rowleak report {job.id}", style="dim")


def _compare(result: Result) -> None:
    say()
    say(f"Patients identified, of the {result.members} that trained the model:", style="bold")
    for name, found in result.attacks.items():
        if named := found.named_at_1pct_fpr:
            wrong = f"{named.non_members} of {result.rows - result.members}"
            say(f"  {name:12}{named.members:4}, wrongly naming {wrong} others")
    say()
