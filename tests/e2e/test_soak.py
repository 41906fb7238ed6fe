import pytest

from benchmarks.soak import soak
from tests.harness.stacks import STACKS


@pytest.mark.parametrize("stack", STACKS)
def test_a_short_soak(stack):
    figures = soak(stack, jobs=16, seed=1, jobs_per_fault=4, tables=2, rows=400)
    assert (figures["jobs"], figures["different"], figures["stray_scores"]) == (16, 0, 0)
    assert sum(figures["faults"].values()) == 4
