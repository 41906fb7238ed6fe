"""CPU time of training on 100,000 rows and on a million: `python -m benchmarks.repair.scaling`."""

from benchmarks.repair import timed_training
from benchmarks.repair.utility import load


def main() -> None:
    adult = load("adult")
    # Loads the sampler, which would otherwise count towards the smaller table.
    timed_training(adult[:1000], 0.74, classifies=True)
    small, large = (
        timed_training(
            adult.sample(rows, replace=True, random_state=0),
            0.74,
            classifies=True,
            named=True,
        )[1]
        for rows in (100_000, 1_000_000)
    )
    print(f"100,000 rows: {small:.1f} s. A million: {large:.1f} s, {large / small:.1f} times that.")


if __name__ == "__main__":
    main()
