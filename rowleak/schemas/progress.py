"""How long a piece of work has left, whether a worker or the user's own process runs it."""

# Before these, most of the time has gone on starting and on reading files, which says little of
# how long the attacks will take.
LEAST_SECONDS, LEAST_DONE = 3, 0.1


def seconds_left(elapsed_seconds: float, done: float) -> float | None:
    """The time that the rest takes at the pace so far, or None while it is too early to say.

    `done` is the share of the work that is over: a quarter in 10 s leaves 30 s.
    """
    if elapsed_seconds < LEAST_SECONDS or done < LEAST_DONE:
        return None
    return round(elapsed_seconds * max(0.0, 1 - done) / done, 1)
