"""Visits every fitted object inside an estimator, with the table as each one received it."""

from collections.abc import Iterator, Mapping
from dataclasses import replace
from types import ModuleType
from typing import Any

import numpy as np
import pandas as pd

from rowleak.core.contents.flatten import Estimator, flatten, state_of
from rowleak.core.models import LIBRARIES, library_model, library_module
from rowleak.core.models.sklearn import steps
from rowleak.core.models.sklearn.parts import meta
from rowleak.core.models.sklearn.parts.known import KEEP_NOTHING, KNOWN, NETWORKS
from rowleak.core.models.sklearn.parts.meta import Opener, output_of
from rowleak.core.models.sklearn.trees.readers import reads_leaves
from rowleak.core.parts import Received, Site


def sites(site: Site, above: tuple[int, ...] = ()) -> Iterator[Site]:
    """The object itself and then each one inside it, at any depth."""
    if site.fitted is None or isinstance(site.fitted, str) or id(site.fitted) in above:
        return
    yield site
    for inner in _inside(site):
        yield from sites(inner, (*above, id(site.fitted)))


def only_holds_others(fitted: Any) -> bool:
    """Whether all that the object has learnt is in the objects inside it."""
    return _opener(fitted) is not None


def guessed_sites(site: Site, content: Mapping[str, Any]) -> Iterator[Site]:
    """The estimators in an object of unknown workings. Each may have got the object's own input."""
    for number, piece in enumerate(p for p in flatten(content) if isinstance(p, Estimator)):
        fitted = piece.fitted
        if _is_template(fitted):
            continue
        classes = len(getattr(fitted, "classes_", ()))
        is_coded = np.issubdtype(np.asarray(site.labels).dtype, np.integer)
        agrees = not classes or (is_coded and np.max(site.labels) + 1 == classes)
        # The keys of an inner dict may be cells of the table.
        name = piece.name if piece.name in content else number
        yield site.inner(
            fitted,
            str(name),
            received=_guess(fitted, site.received),
            labels=site.labels if agrees else None,
            guessed=True,
        )


def _is_template(fitted: Any) -> bool:
    """An unfitted estimator among the settings. An in-house one need not show that it is fitted."""
    is_library = type(fitted).__module__.partition(".")[0] in ("sklearn", *LIBRARIES)
    return is_library and hasattr(fitted, "fit") and not steps.is_fitted(fitted)


def _guess(fitted: Any, received: Received | None) -> Received | None:
    if received is None:
        return None
    table, names = received(), list(getattr(fitted, "feature_names_in_", ()))
    if names and isinstance(table, pd.DataFrame) and set(names) <= set(table.columns):
        table = table[names]
    elif np.shape(table)[1:] != (getattr(fitted, "n_features_in_", None),):
        return None
    try:
        with steps.one_thread():
            getattr(fitted, "predict" if hasattr(fitted, "predict") else "transform")(table.copy())
    except Exception:
        return None
    return lambda: table


def _inside(site: Site) -> Iterator[Site]:
    fitted = site.fitted
    if opener := _opener(fitted):
        yield from opener(site)
    elif reads_leaves(fitted):
        yield site.inner(getattr(fitted, "_preprocessor", None), "categories", predicts=False)
        if getattr(fitted, "init", None) is not None:
            yield site.inner(fitted.init_, "init")
    elif steps.is_own(fitted):
        # What its other estimators hold was fitted on a table of their own making.
        if type(fitted).__name__ not in {*KNOWN, *KEEP_NOTHING, *NETWORKS}:
            yield from guessed_sites(replace(site, received=None), vars(fitted))
    elif not library_model(fitted) and not own_package(fitted):
        yield from guessed_sites(site, state_of(fitted))


def own_package(fitted: Any) -> ModuleType | None:
    """The module that describes the parts of another library's transformers, if it has one."""
    library = library_module(fitted, "parts")
    return library if library and library.__name__ != __package__ else None


def _opener(fitted: Any) -> Opener | None:
    if reads_leaves(fitted):
        return None
    if hasattr(fitted, "fit_resample") and not hasattr(fitted, "steps"):
        return meta.sampler_sites if type(fitted).__module__.startswith("imblearn.") else None
    if steps.unwrap(fitted) is not fitted:
        return _unwrapped
    kinds = (
        kind.__name__ for kind in type(fitted).__mro__ if kind.__module__.startswith("sklearn.")
    )
    return next((_OPENERS[kind] for kind in kinds if kind in _OPENERS), None)


def _unwrapped(site: Site) -> Iterator[Site]:
    """A frozen transformer was fitted apart, perhaps on other rows."""
    apart = not site.predicts and type(site.fitted).__name__ == "FrozenEstimator"
    yield replace(site, fitted=steps.unwrap(site.fitted), resampled=site.resampled or apart)


def _pipeline(site: Site) -> Iterator[Site]:
    *first, (last_name, last) = site.fitted.steps
    for name, step in first:
        yield site.inner(step, name, predicts=False)
        if hasattr(step, "transform"):
            received = output_of(step.transform, site.received)
            cross_fitted = site.cross_fitted or _is_cross_fitted(step)
            site = replace(site, received=received, cross_fitted=cross_fitted)
        elif hasattr(step, "fit_resample"):
            site = replace(site, resampled=True)
    yield site.inner(last, last_name)


def _is_cross_fitted(step: Any) -> bool:
    """Encoders that use the label keep a training row's own label out of its encoding."""
    names = {type(site.fitted).__name__ for site in sites(Site(step, "", None, None))}
    return bool(names & {"TargetEncoder", "LeaveOneOutEncoder", "CatBoostEncoder"})


# By the name of a class of scikit-learn's, or of one of its bases.
_OPENERS: dict[str, Opener] = {"Pipeline": _pipeline, **meta.OPENERS}
