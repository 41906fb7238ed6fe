import argparse

from benchmarks.service import large, lists, recovery, small, waiting
from tests.harness.stacks import STACKS

BENCHMARKS = {
    "latency": small.latency,
    "throughput": small.throughput,
    "million": large.million_rows,
    "ten-million": large.ten_million_rows,
    "streaming": large.streaming,
    "lists": lists.filters,
    "waiting": waiting.long_polls,
    "recovery": recovery.recovery,
}

parser = argparse.ArgumentParser(prog="python -m benchmarks.service")
parser.add_argument("--only", choices=BENCHMARKS, action="append")
parser.add_argument("--stack", choices=STACKS, action="append")
arguments = parser.parse_args()
for name in arguments.only or BENCHMARKS:
    for stack in arguments.stack or STACKS:
        for figure, value in BENCHMARKS[name](stack):
            print(f"{name:12} {stack:12} {figure:44} {value:10.3f}", flush=True)
