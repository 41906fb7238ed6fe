"""Models that keep their training rows: look the table's rows up among them."""

import copy
from collections.abc import Callable, Iterator
from typing import Any

import numpy as np
from scipy import sparse
from scipy.spatial import KDTree
from scipy.special import logit
from sklearn import decomposition, gaussian_process, impute, neighbors, semi_supervised, svm
from sklearn.compose import ColumnTransformer
from sklearn.kernel_approximation import Nystroem
from sklearn.kernel_ridge import KernelRidge
from sklearn.pipeline import FeatureUnion, Pipeline
from sklearn.utils import _safe_indexing

from rowleak.core.attack import Context, Evidence, Finding
from rowleak.core.model import Bools, Floats
from rowleak.core.models.sklearn import steps
from rowleak.core.models.sklearn.model import ScikitModel
from rowleak.errors import NotApplicableError

NEIGHBOURS = (
    neighbors.KNeighborsClassifier,
    neighbors.KNeighborsRegressor,
    neighbors.RadiusNeighborsClassifier,
    neighbors.RadiusNeighborsRegressor,
)
# The attribute in which each kind of estimator keeps rows.
STORES: dict[tuple[type, ...], str] = {
    (*NEIGHBOURS, neighbors.KNeighborsTransformer, impute.KNNImputer): "_fit_X",
    (svm.SVC, svm.NuSVC, svm.SVR, svm.NuSVR): "support_vectors_",
    (KernelRidge, decomposition.KernelPCA): "X_fit_",
    (gaussian_process.GaussianProcessRegressor,): "X_train_",
    (gaussian_process._gpc._BinaryGaussianProcessClassifierLaplace,): "X_train_",
    (semi_supervised.LabelPropagation, semi_supervised.LabelSpreading): "X_",
    (Nystroem,): "components_",
}
# Rows are compared by this many random projections, in units of each column's spread.
DIMENSIONS = 8
# Relative to a column's largest value. It allows for a round trip through single precision.
TOLERANCE = 1e-6
SURE = 1e-6

# Makes an estimator's input. It is called only for those that keep rows.
Input = Callable[[], Any]


def stored_rows(evidence: Evidence, context: Context) -> Finding:
    model = evidence.model
    if model is None:
        raise NotApplicableError("Predictions hold no training rows. Supply the model's file.")
    root = model.estimator if isinstance(model, ScikitModel) else None
    stores = list(_stores(root, lambda: model.matrix(evidence.features)))
    if not stores:
        raise NotApplicableError(
            f"This {model.description.type} has no part that is known to keep whole rows, as "
            "nearest neighbours, support vector machines and other kernel methods do."
        )
    final = steps.split(root)[1]
    rng = np.random.default_rng(context.seed)
    rows = len(evidence.labels)
    shares, distances = np.zeros(rows), np.full(rows, np.inf)
    ruled_out = np.zeros(rows, dtype=bool)
    stored_count = found_count = 0
    for index, (estimator, stored, make_input) in enumerate(stores):
        matrix = make_input()
        table_points, stored_points, radius = _project(matrix, stored, rng)
        if estimator is final:
            table_points, stored_points = _with_labels(
                table_points, evidence.labels, stored_points, estimator
            )
        share, found = _match(table_points, stored_points, radius)
        shares = np.maximum(shares, share)
        stored_count, found_count = stored_count + len(stored_points), found_count + found
        if 2 * found < min(len(stored_points), evidence.member_count):
            nearest = KDTree(stored_points).query(table_points, eps=0.5)[0]
            distances = np.minimum(distances, nearest)
        elif estimator is final:
            ruled_out = _inside_margin(estimator, matrix, evidence.labels)
        context.progress((index + 1) / len(stores))

    # The members that were not found are spread evenly over the rows that could be one.
    open_ = (1 - shares) * ~ruled_out
    rest = np.clip((evidence.member_count - shares.sum()) / max(open_.sum(), 1), 0, 0.99)
    scores = logit(np.clip(shares + rest * open_, SURE, 1 - SURE))
    notes: tuple[str, ...] = ()
    if np.isfinite(distances).all():
        scores -= np.log1p(distances) * (shares == 0)
        notes = (
            "Most of the stored rows are not in the table as the model receives it, so rows were "
            "also ranked by their distance from a stored one. The model gives away every row that "
            "it stores, whatever this figure says.",
        )
    parameters = {
        "stored_by": sorted({type(estimator).__name__ for estimator, _, _ in stores}),
        "rows_stored": stored_count,
        "rows_found": found_count,
    }
    return Finding(scores, parameters, notes)


def _stores(estimator: Any, make_input: Input) -> Iterator[tuple[Any, Any, Input]]:
    """Each estimator within this one that keeps rows, those rows, and how to make its input."""
    estimator = steps.unwrap(estimator)
    # A precomputed kernel's rows are similarities to the training set, and no one's features.
    if "precomputed" not in [str(getattr(estimator, name, "")) for name in ("kernel", "metric")]:
        for kinds, attribute in STORES.items():
            if isinstance(estimator, kinds) and getattr(estimator, attribute).shape[0]:
                yield estimator, getattr(estimator, attribute), make_input
    for part, make_part_input in _parts(estimator, make_input):
        yield from _stores(part, make_part_input)


def _parts(estimator: Any, make_input: Input) -> Iterator[tuple[Any, Input]]:
    def after(step: Any, before: Input) -> Input:
        return lambda: step.transform(before())

    def only(columns: Any) -> Input:
        return lambda: _safe_indexing(make_input(), columns, axis=1)

    if isinstance(estimator, Pipeline):
        current = make_input
        for _, step in estimator.steps:
            yield step, current
            if hasattr(step, "transform"):
                current = after(step, current)
    elif isinstance(estimator, ColumnTransformer):
        for name, step, columns in estimator.transformers_:
            # A transformer that was given no columns was never fitted.
            if estimator.output_indices_[name].stop:
                yield step, only(columns)
    elif isinstance(estimator, FeatureUnion):
        yield from ((step, make_input) for _, step in estimator.transformer_list)
    elif isinstance(estimator, gaussian_process.GaussianProcessClassifier):
        yield estimator.base_estimator_, make_input
    elif hasattr(estimator, "estimators_features_"):
        yield from zip(
            estimator.estimators_, map(only, estimator.estimators_features_), strict=True
        )
    else:
        yield from ((member, make_input) for member in steps.members(estimator))


def _project(table: Any, stored: Any, rng: np.random.Generator) -> tuple[Floats, Floats, float]:
    """Both sets of rows in a few dimensions, and the distance within which two are the same."""
    # A sparse product adds each row up in one order, so equal rows stay equal to the last bit.
    table, stored = (
        sparse.csr_array(x if sparse.issparse(x) else np.asarray(x, np.float64), dtype=np.float64)
        for x in (table, stored)
    )
    width = table.shape[1]
    directions = rng.standard_normal((2, width, DIMENSIONS)) / np.sqrt(DIMENSIONS)
    values, gaps = [], []
    for matrix in (table, stored):
        pattern = (matrix.indices, matrix.indptr)
        missing = ~np.isfinite(matrix.data)
        values.append(sparse.csr_array((np.where(missing, 0, matrix.data), *pattern), matrix.shape))
        gaps.append(sparse.csr_array((missing, *pattern), matrix.shape) @ directions[1])
    largest = np.maximum(*(abs(matrix).max(axis=0).toarray().ravel() for matrix in values))
    variance = values[0].multiply(values[0]).mean(axis=0) - values[0].mean(axis=0) ** 2
    spread = np.maximum(np.sqrt(np.maximum(variance, 0)), 1e-3 * largest) + (largest == 0)
    points = [v @ (directions[0] / spread[:, None]) + g for v, g in zip(values, gaps, strict=True)]
    return points[0], points[1], TOLERANCE * float(np.linalg.norm(largest / spread) + 1)


def _with_labels(
    table: Floats, labels: Any, stored: Floats, estimator: Any
) -> tuple[Floats, Floats]:
    """Where labels are kept too, they tell apart rows with the same features."""
    if isinstance(estimator, NEIGHBOURS):
        kept = np.ravel(estimator._y)
    elif isinstance(estimator, svm.SVC | svm.NuSVC):
        kept = np.repeat(np.arange(len(estimator.n_support_)), estimator.n_support_)
    else:
        return table, stored
    # A model fitted on some transform of the labels keeps none of the table's.
    if np.isin(kept.astype(np.float32), labels.astype(np.float32)).mean() < 0.5:
        return table, stored
    unit = np.abs(labels).max() or 1.0
    return np.column_stack([table, labels / unit]), np.column_stack([stored, kept / unit])


def _match(table: Floats, stored: Floats, radius: float) -> tuple[Floats, int]:
    """For each row, the share of its copies that are stored, and how many stored rows match."""
    distinct, copy_of, copies = np.unique(
        table.round(10), axis=0, return_inverse=True, return_counts=True
    )
    nearest = KDTree(distinct).query(stored, distance_upper_bound=radius)[1]
    found = nearest[nearest < len(distinct)]
    shares = np.minimum(np.bincount(found, minlength=len(distinct)) / copies, 1)
    return shares[copy_of], len(found)


def _inside_margin(estimator: Any, matrix: Any, labels: Any) -> Bools:
    """Rows that would have become support vectors, had they been trained on."""
    slack = 10 * getattr(estimator, "tol", 0)
    if getattr(estimator, "fit_status_", 1) != 0:
        return np.zeros(len(labels), dtype=bool)
    if isinstance(estimator, svm.SVR):
        return np.asarray(np.abs(estimator.predict(matrix) - labels) > estimator.epsilon + slack)
    if not isinstance(estimator, svm.SVC | svm.NuSVC):
        return np.zeros(len(labels), dtype=bool)
    pairwise = copy.copy(estimator).set_params(decision_function_shape="ovo")
    margins = pairwise.decision_function(matrix)
    # With more than two classes, a positive margin favours the first of a pair.
    margins = -margins[:, None] if margins.ndim == 1 else margins
    first, second = np.triu_indices(len(estimator.classes_), k=1)
    sides = (labels[:, None] == first).astype(int) - (labels[:, None] == second)
    return np.asarray(((sides != 0) & (sides * margins < 1 - slack)).any(axis=1))
