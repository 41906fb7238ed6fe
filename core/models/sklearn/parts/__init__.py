"""What each of scikit-learn's estimators keeps of its training rows."""

from collections.abc import Iterator, Mapping
from dataclasses import replace
from typing import Any

import numpy as np
import pandas as pd

from rowleak.core.contents.flatten import state_of
from rowleak.core.model import LeafReader
from rowleak.core.models import library_model
from rowleak.core.models.sklearn import steps
from rowleak.core.models.sklearn.parts import stored, walk
from rowleak.core.models.sklearn.parts.known import KEEP_NOTHING, KNOWN, NETWORKS
from rowleak.core.models.sklearn.trees.readers import readers_at, reads_leaves
from rowleak.core.parts import Part, Site

# Attributes with an answer for each training row, from models that were fitted without it.
_HELD_OUT = ("oob_decision_function_", "oob_prediction_", "cv_results_")


def parts_of(root: Site) -> Iterator[Part]:
    """The parts of a fitted object of any kind, and of those inside it."""
    for site in walk.sites(root):
        exact = site.share == 1 and not site.resampled
        for part in (*_described(site), *_attached(site)):
            yield replace(
                part,
                path="/".join(filter(None, (site.path, part.path))),
                received=part.received or site.received,
                trained_on=part.trained_on if exact else None,
                predicts=site.predicts and part.predicts,
                share=site.share,
                altered=part.altered or site.resampled or site.cross_fitted,
                guessed=site.guessed or part.guessed,
            )


def parts_beside(beside: Mapping[str, Any], features: pd.DataFrame, labels: Any) -> Iterator[Part]:
    """The parts of whatever was saved with a model, by the name that it was saved under."""
    holder = Site(None, "", lambda: features, labels, predicts=False)
    for name, value in beside.items():
        if isinstance(value, Part):
            yield value
            continue
        content = {name: value}
        inside = list(walk.guessed_sites(holder, content))
        if not any(site.fitted is value for site in inside):
            yield Part(type(value).__name__, name, content=content, predicts=False)
        for site in inside:
            yield from parts_of(site)


def leaves_of(root: Site) -> Iterator[LeafReader]:
    """A reader for each tree model in a fitted object, selectors' own models included."""
    for site in walk.sites(root):
        if site.received and site.labels is not None:
            yield from readers_at(site)


def _described(site: Site) -> list[Part]:
    fitted, name = site.fitted, type(site.fitted).__name__
    placed = site.received is not None and site.labels is not None
    model = library_model(fitted)
    if (model or reads_leaves(fitted)) and not placed:
        return [site.part(unread="It is not known what rows and labels it was given.")]
    if model and site.received:
        return list(model.parts_after(site.received, site.labels))
    if reads_leaves(fitted):
        return [site.part(has_leaves=True, values=stored.bin_edges(site), **_held_out(fitted))]
    if (library := walk.own_package(fitted)) and placed:
        return list(library.describe(site))
    if walk.only_holds_others(fitted):
        return [site.part(**unread)] if (unread := _held_out(fitted)) else []
    if steps.is_own(fitted):
        if name in KEEP_NOTHING:
            return [site.part()]
        if name in NETWORKS:
            return [site.part(unread="No attack reads a neural network's weights.")]
        if name == "FunctionTransformer":
            return [site.part(content={"arguments": [fitted.func, fitted.kw_args]})]
        if name in KNOWN and (placed or (site.received and name in stored.KNOWN)):
            arrays = (value for value in vars(fitted).values() if isinstance(value, np.ndarray))
            size = sum(array.size for array in arrays)
            return [replace(KNOWN[name](site), size=size, **_held_out(fitted))]
        settings = fitted.get_params(deep=False) if hasattr(fitted, "get_params") else {}
        return [site.part(content={k: v for k, v in vars(fitted).items() if k not in settings})]
    return [site.part(content=state_of(fitted))]


def _held_out(fitted: Any) -> dict[str, Any]:
    if not any(isinstance(vars(fitted).get(name), np.ndarray) for name in _HELD_OUT):
        return {}
    return {"unread": "It keeps an out-of-bag or leave-one-out answer for each training row."}


def _attached(site: Site) -> list[Part]:
    content = steps.attached(site.fitted)
    return [Part("attributes", "attached", content=content, predicts=False)] if content else []
