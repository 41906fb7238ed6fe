"""Real processes for the tests and the benchmarks, all on free loopback ports."""
