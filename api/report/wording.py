"""The report's words for the terms of a result."""

from collections.abc import Mapping

RISKS = {
    "high": "High risk",
    "medium": "Medium risk",
    "low": "Low risk",
    "none_found": "No leak found",
    "inconclusive": "Inconclusive",
}
DECISIONS = {"query": "Serving the model", "file": "Publishing its file"}
HEADLINES = {
    "query": {
        "high": "Its answers give away who was in its training data.",
        "medium": "Its answers give away some of who was in its training data.",
        "low": "Its answers hint at who was in its training data.",
        "none_found": "The attacks we tried found no leak in its answers.",
        "inconclusive": "This audit cannot say what its answers give away.",
    },
    "file": {
        "high": "Its file gives away who was in its training data.",
        "medium": "Its file gives away some of who was in its training data.",
        "low": "Its file hints at who was in its training data.",
        "none_found": "The attacks we tried found no leak in its file.",
        "inconclusive": "This audit cannot say what its file gives away.",
    },
}
ATTACKS = {
    "error_sort": "Names the rows on which the model errs least.",
    "reference": "Compares each answer with those of models trained with and without the row.",
    "leaf": "Works out which rows add up to the totals stored in the trees’ leaves.",  # noqa: RUF001
    "stored_rows": "Looks each row up among those that the model keeps.",
}
GUESSES = {
    "label": "from the label alone",
    "columns": "from the values of single columns",
    "combinations": "from combinations of values",
    "error": "from how hard each row is for a simple model that never saw it",
}
LONGEST_VALUE = 400


def percent(rate: float) -> str:
    # Rounding must not turn "some" into "none", or "most" into "all".
    if 0 < rate < 0.0005:
        return "<0.1%"
    return ">99.9%" if 0.9995 <= rate < 1 else f"{rate:.1%}"


def plain(value: object) -> str:
    """A recorded JSON value as a short line of text."""
    if isinstance(value, Mapping):
        parts = (
            f"{key} ({plain(item)})"
            if isinstance(item, Mapping | list)
            else f"{key}: {plain(item)}"
            for key, item in value.items()
            if item not in (None, [], {})
        )
        text = ", ".join(parts)
    elif isinstance(value, list):
        text = ", ".join(map(plain, value))
    elif isinstance(value, bool):
        text = "yes" if value else "no"
    else:
        text = f"{value:.6g}" if isinstance(value, float) else str(value)
    return text if len(text) <= LONGEST_VALUE else text[:LONGEST_VALUE] + "…"
