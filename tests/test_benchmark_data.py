"""Fetching the benchmarks' tables, from a local server that stands in for their sources."""

import shutil
import threading
from functools import partial
from http.server import SimpleHTTPRequestHandler, ThreadingHTTPServer

import pandas as pd
import pytest

from benchmarks import data
from tests.data import data_file

pytestmark = pytest.mark.filterwarnings("ignore:Unknown encoding")


@pytest.fixture
def place(tmp_path, monkeypatch):
    """Gives the path at which to put a source's file, on a machine with no shared folder."""
    handler = partial(SimpleHTTPRequestHandler, directory=tmp_path / "served")

    def path_of(source):
        path = tmp_path / "served" / source
        path.parent.mkdir(parents=True, exist_ok=True)
        return path

    with ThreadingHTTPServer(("127.0.0.1", 0), handler) as server:
        threading.Thread(target=server.serve_forever, args=[0.01], daemon=True).start()
        monkeypatch.setenv("no_proxy", "127.0.0.1")
        monkeypatch.setattr(data, "HOST", f"http://127.0.0.1:{server.server_port}")
        monkeypatch.setattr(data, "DATA", tmp_path / "absent")
        monkeypatch.setattr(data, "CACHE", tmp_path / "cache")
        yield path_of
        server.shutdown()


def shared(name):
    return pd.read_csv(data_file(f"{name}.csv"))


def test_the_fetched_tables_are_the_shared_ones(place):
    def bare(table, name):
        table.to_csv(place(f"{data.BROWNLEE}/{name}.csv"), header=False, index=False, na_rep="?")

    german, wine = shared("tables/german_credit"), shared("tables/wine_quality")
    bare(shared("tables/adult"), "adult-all")
    bare(shared("tables/phoneme"), "phoneme")
    bare(german.assign(target=1 + (german.target == "bad")), "german")
    for is_red, rows in wine.groupby("is_red"):
        bare(rows.drop(columns="is_red"), f"winequality-{'red' if is_red else 'white'}")
    telco = shared("tables/telco_churn").rename(columns={"target": "Churn"})
    telco.to_csv(place(data.TELCO), index_label="customerID", na_rep=" ")
    insurance = shared("tables/insurance").rename(columns={"target": "charges"})
    insurance.to_csv(place(data.INSURANCE), index=False)
    shutil.copy(data_file("churn/membership_inference_data.RData"), place(data.CHURN))

    for name in data.TABLES:
        # No benchmark uses the last three columns of Ponte's table, which came from R.
        expected = shared(name).iloc[:, :-3] if name == "churn/churn" else shared(name)
        pd.testing.assert_frame_equal(data.public_table(name), expected, obj=name)


def test_a_table_is_fetched_only_once(place):
    source = place(f"{data.BROWNLEE}/phoneme.csv")
    source.write_text("1,2,3,4,5,0\n" * 5404)
    first = data.public_table("tables/phoneme")
    source.unlink()
    assert data.public_table("tables/phoneme").equals(first)
    assert list(first) == ["V1", "V2", "V3", "V4", "V5", "target"]


def test_a_source_that_is_gone_or_changed_is_named_and_not_kept(place):
    with pytest.raises(OSError, match=r"phoneme\.csv could not be fetched: .*404"):
        data.public_table("tables/phoneme")
    place(f"{data.BROWNLEE}/phoneme.csv").write_text("1,2,3,4,5,0\n")
    with pytest.raises(ValueError, match="tables/phoneme should have the shape"):
        data.public_table("tables/phoneme")
    assert not data.CACHE.exists()
