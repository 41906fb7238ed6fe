"""The estimators that keep means, variances and counts, each an equation in the memberships."""

from collections.abc import Callable, Iterator
from functools import partial
from typing import Any

import numpy as np
import pandas as pd
from scipy import sparse, stats
from scipy.special import boxcox, expit

from rowleak.core.contents.matching import DOUBLE_TOLERANCE, Cells, column_of, numbers
from rowleak.core.models.sklearn.parts.stored import categories
from rowleak.core.parts import Part, Site, StoredValues, TooLargeError, Totals

Sums = Iterator[Totals]
# 200 MB for each working copy. The attack could solve under half the columns of such a table.
MOST_CELLS = 25_000_000
# 16 MB. Whoever reads the terms copies them several times over, so they are handed on in pieces.
CELLS_AT_A_TIME = 2_000_000


def scaled(table: Any, by_row: Any) -> Any:
    """Each row of a dense or sparse table times its factor."""
    return (
        sparse.diags_array(by_row * 1.0) @ table
        if sparse.issparse(table)
        else table * by_row[:, None]
    )


def table_of(site: Site) -> Any:
    """The numbers that the estimator received. Raises TooLargeError rather than copy too many."""
    if site.table().size > MOST_CELLS:
        raise TooLargeError
    return numbers(site.table())


def dense(table: Any) -> Any:
    """The table as an array, if it is not too large for that."""
    if np.prod(table.shape) > MOST_CELLS:
        raise TooLargeError
    return table.toarray() if sparse.issparse(table) else table


def column_groups(table: Any, count: int) -> list[slice]:
    """`count` of the table's columns, in groups that are small enough to copy freely."""
    if sparse.issparse(table):
        return [slice(None)]
    step = max(1, CELLS_AT_A_TIME // len(table))
    return [slice(start, start + step) for start in range(0, count, step)]


def _zero(terms: Any, errors: Any = 0.0) -> Totals:
    """Terms that add up to nothing over the training rows. A missing cell adds no term."""
    return Totals(np.nan_to_num(terms), np.zeros(terms.shape[1]), errors)


def _moments(table: Any, rows: float, means: Any, variances: Any = None) -> Sums:
    """The means and variances of the columns. A sparse table stays sparse."""
    if not sparse.issparse(table):
        yield from _deviations(table, means, variances)
        return
    yield Totals(table, rows * means)
    if variances is not None:
        yield Totals(table.power(2), rows * (variances + means**2))


def _deviations(table: Any, means: Any, variances: Any = None, among: Any = True) -> Sums:
    """The same over the training rows `among` those marked, however many they are."""
    centred, among = dense(table) - means, np.reshape(among, (-1, 1))
    # In a column that is constant among them, the terms are nothing but the mean's rounding.
    rounding = DOUBLE_TOLERANCE * (np.abs(means) + np.nanstd(centred, axis=0))
    yield _zero(centred * among, rounding * len(centred))
    if variances is not None:
        yield _zero((centred**2 - variances) * among, rounding * np.nansum(abs(centred), axis=0))


def products(table: Any, vectors: Any, totals: Any) -> Sums:
    """The training rows' scatter matrix times each vector."""
    for vector, total in zip(vectors, totals, strict=True):
        yield Totals(scaled(table, table @ vector), total)


def _covariances(centred: Any, vectors: Any, images: Any, among: Any = True) -> Sums:
    """The covariance matrix takes each vector to its image. Its divisor is n, or a few less."""
    for vector, image in zip(vectors, images, strict=True):
        terms = (scaled(centred, centred @ vector) - image) * np.reshape(among, (-1, 1))
        yield _zero(terms, errors=np.abs(image))


def _counts(groups: Any, counts: Any) -> Totals:
    """The number of training rows in each group. A row in no group is marked -1."""
    return Totals(_indicator(groups, len(counts)), np.asarray(counts, dtype=np.float64))


def _indicator(groups: Any, width: int, values: Any = 1.0) -> Any:
    rows = np.flatnonzero((groups >= 0) & (groups < width))
    entries = np.broadcast_to(values, len(groups))[rows]
    return sparse.csr_array((entries, (rows, groups[rows])), shape=(len(groups), width))


def _standard_scaler(site: Site) -> Part:
    fitted, seen = site.fitted, np.max(site.fitted.n_samples_seen_)
    if fitted.mean_ is None:
        return site.part()
    # Missing cells are not counted, so counts that differ do not give the number of rows.
    complete = np.ndim(fitted.n_samples_seen_) == 0

    def sums(rows: float) -> Sums:
        table = table_of(site)
        yield from _moments(table, rows, fitted.mean_, fitted.var_)
        if not complete:
            missing = seen - fitted.n_samples_seen_
            known = np.isfinite(dense(table)) * 1.0
            yield Totals(known[:, [np.argmin(missing)]] - known, missing * 1.0)

    return site.part(sums=sums, trained_on=round(seen) if complete else None)


def _robust_scaler(site: Site) -> Part:
    fitted = site.fitted
    medians = () if fitted.center_ is None else _medians(fitted.center_)
    return site.part(values=medians, sums=None if fitted.scale_ is None else partial(_widths, site))


def _medians(values: Any, cells: Any = None) -> tuple[StoredValues, ...]:
    return tuple(
        StoredValues(
            [value], partial(cells, at) if cells else at, levels=np.array([0.5]), midpoints=True
        )
        for at, value in enumerate(values)
    )


def _widths(site: Site, rows: float) -> Sums:
    """The distance between two quantiles: both ends are off the table's by the same length."""
    table, levels = dense(table_of(site)), np.array(site.fitted.quantile_range) / 100
    width = site.fitted.scale_ * (
        np.ptp(stats.norm.ppf(levels)) if site.fitted.unit_variance else 1
    )
    middle = np.nanquantile(table, levels, axis=0).mean(axis=0)
    terms, ties = np.zeros(table.shape), np.zeros(table.shape[1])
    for sign, level in zip((-1, 1), levels, strict=True):
        around = np.nanquantile(table, np.clip([level - 0.05, level + 0.05], 0, 1), axis=0)
        stretch, end = around[1] - around[0], middle + sign * width / 2
        terms += sign * stretch * np.where(np.isnan(table), 0, (table <= end) - level)
        tied = (table == np.nanquantile(table, level, axis=0, method="nearest")).sum(axis=0)
        ties += stretch * (tied + len(table) ** 0.25)
    yield _zero(terms, errors=ties)


def _power_transformer(site: Site, rows: float) -> Sums:
    """The output's mean and variance, and that each power makes the likelihood stationary."""
    fitted, table = site.fitted, table_of(site)
    is_box_cox = fitted.method == "box-cox"
    curve = boxcox if is_box_cox else stats.yeojohnson
    below, output, above = (
        np.column_stack(
            [curve(x, power + step) for x, power in zip(table.T, fitted.lambdas_, strict=True)]
        )
        for step in (-1e-5, 0, 1e-5)
    )
    mean, variance = np.nanmean(output, axis=0), np.nanvar(output, axis=0)
    if fitted.standardize:
        mean, variance = fitted._scaler.mean_, fitted._scaler.var_
        yield from _deviations(output, mean, variance)
    slope = (above - below) / 2e-5
    jacobian = np.log(table) if is_box_cox else np.sign(table) * np.log1p(np.abs(table))
    terms = jacobian - (output - mean) * (slope - np.nanmean(slope, axis=0)) / variance
    yield _zero(terms, errors=1e-2 * np.nanstd(terms, axis=0))


def _simple_imputer(site: Site) -> Part:
    fitted = site.fitted

    def known(table: Any) -> Any:
        if pd.isna(fitted.missing_values):
            return table
        return np.where(table == fitted.missing_values, np.nan, table)

    def cells(position: int) -> Any:
        return known(numbers(column_of(site.table(), position)))

    def sums(rows: float) -> Sums:
        return _deviations(known(dense(table_of(site))), numbers(fitted.statistics_))

    if fitted.strategy == "mean":
        return site.part(sums=sums)
    if fitted.strategy == "median":
        return site.part(values=_medians(fitted.statistics_, cells))
    if fitted.strategy == "constant":
        return site.part()
    return site.part(values=tuple(StoredValues([v], at) for at, v in enumerate(fitted.statistics_)))


def _target_encoder(site: Site, rows: float) -> Sums:
    """An encoding is (the category's labels + s times the overall mean) / (its rows + s)."""
    fitted = site.fitted
    overall = np.ravel(fitted.target_mean_)
    is_number = fitted.target_type_ == "continuous"
    # A regressor's whole numbers may have been taken for classes.
    classes = site.labels if site.labels.dtype.kind == "i" else None
    for number, encodings in enumerate(fitted.encodings_):
        position, label = divmod(number, len(overall))
        label += fitted.target_type_ == "binary"
        target = site.labels * 1.0
        if not is_number:
            target = (target == (fitted.classes_[label] if classes is None else label)) * 1.0
        cells, listed = Cells(column_of(site.table(), position)), fitted.categories_[position]
        places = cells.find(listed)
        category = np.full(len(cells.sizes), -1)
        category[places[places >= 0]] = np.flatnonzero(places >= 0)
        groups = np.full(len(target), -1)
        groups[cells.rows] = category[cells.codes]
        terms = _indicator(groups, len(listed), target - encodings[groups])
        smooth, doubt = fitted.smooth, 0.0
        if smooth == "auto":
            # s is then the category's variance over the overall one, which is known only roughly.
            sizes = np.maximum(_indicator(groups, len(listed)).sum(axis=0), 1)
            within = (
                terms.power(2).sum(axis=0) / sizes if is_number else encodings * (1 - encodings)
            )
            smooth, doubt = within / target.var(), (2 if is_number else 0.5) / np.sqrt(sizes)
        totals = smooth * (encodings - overall[number % len(overall)])
        yield Totals(terms, totals, doubt * np.abs(totals))


def _gaussian_bayes(site: Site, rows: float) -> Sums:
    fitted, table = site.fitted, table_of(site)
    yield _counts(site.labels, fitted.class_count_)
    for label, (means, variances) in enumerate(zip(fitted.theta_, fitted.var_, strict=True)):
        yield from _deviations(table, means, variances - fitted.epsilon_, site.labels == label)


def _discrete_bayes(site: Site, rows: float) -> Sums:
    fitted, table = site.fitted, sparse.csr_array(table_of(site))
    if getattr(fitted, "binarize", None) is not None:
        table = (table > fitted.binarize).astype(np.float64)
    yield _counts(site.labels, fitted.class_count_)
    for label, counts in enumerate(fitted.feature_count_):
        yield Totals(scaled(table, site.labels == label), counts)


def _categorical_bayes(site: Site, rows: float) -> Sums:
    table = table_of(site).astype(np.intp)
    for column, counts in zip(table.T, site.fitted.category_count_, strict=True):
        groups = np.where(column < counts.shape[1], site.labels * counts.shape[1] + column, -1)
        yield _counts(groups, counts.ravel())


def _components(site: Site, rows: float) -> Sums:
    """Each component is an eigenvector of the training rows' scatter matrix."""
    fitted, table = site.fitted, table_of(site)
    totals = fitted.components_ * fitted.singular_values_[:, None] ** 2
    if hasattr(fitted, "mean_"):
        yield from _moments(table, rows, fitted.mean_)
        table = dense(table) - fitted.mean_
    yield from products(table, fitted.components_, totals)


def _class_means(table: Any, groups: Any, means: Any) -> Sums:
    for group, mean in enumerate(means):
        yield from _deviations(table, mean, among=groups == group)


def _linear_discriminant(site: Site, rows: float) -> Sums:
    fitted, table = site.fitted, table_of(site)
    yield from _class_means(table, site.labels, fitted.means_)
    centred = table - fitted.means_[site.labels]
    if hasattr(fitted, "covariance_"):
        yield from _covariances(centred, np.eye(table.shape[1]), fitted.covariance_)
    else:
        directions = fitted.coef_ if len(fitted.coef_) == 1 else fitted.coef_[1:] - fitted.coef_[0]
        yield from _covariances(centred, directions, fitted.means_[1:] - fitted.means_[0])


def _quadratic_discriminant(site: Site, rows: float) -> Sums:
    fitted, table = site.fitted, table_of(site)
    yield from _class_means(table, site.labels, fitted.means_)
    for label, (axes, scales) in enumerate(zip(fitted.rotations_, fitted.scalings_, strict=True)):
        images = (axes * (scales - fitted.reg_param) / (1 - fitted.reg_param)).T
        yield from _covariances(table - fitted.means_[label], axes.T, images, site.labels == label)


def _centroids(site: Site, rows: float) -> Sums:
    fitted, table = site.fitted, dense(table_of(site))
    yield from _class_means(table, site.labels, fitted.centroids_)
    squares = (table - fitted.centroids_[site.labels]) ** 2
    yield Totals(squares, (rows - len(fitted.classes_)) * fitted.within_class_std_dev_**2)


def _k_means(site: Site, rows: float) -> Sums:
    fitted, groups = site.fitted, site.fitted.predict(site.table())
    yield _counts(groups, np.bincount(fitted.labels_, minlength=fitted.n_clusters))
    yield from _class_means(table_of(site), groups, fitted.cluster_centers_)


def _variance_threshold(site: Site, rows: float) -> Sums:
    table = dense(table_of(site))
    squares = (table - np.nanmean(table, axis=0)) ** 2
    # The training rows' own mean is not kept. Using the table's is off by about one row's term.
    errors = np.nanmean(squares, axis=0)
    if site.fitted.threshold == 0:
        # The column's range is then kept in place of a variance that is larger.
        errors[errors > np.nanmax(table, axis=0) - np.nanmin(table, axis=0)] = np.inf
    yield _zero(squares - site.fitted.variances_, errors)


def _univariate_selector(site: Site) -> Part:
    function = getattr(site.fitted.score_func, "func", site.fitted.score_func)
    name = getattr(function, "__name__", "")
    if name in ("mutual_info_classif", "mutual_info_regression"):
        return site.part(sums=partial(_mutual_information, site))
    if name in ("f_classif", "f_regression", "r_regression", "chi2"):
        return site.part(sums=partial(_correlations, site, name))
    return site.part(unread_numbers=len(site.fitted.scores_))


def _mutual_information(site: Site, rows: float) -> Sums:
    """A score is a mean of log p(x, y) / (p(x) p(y)), which is estimated here from deciles."""

    def binned(values: Any) -> Any:
        return np.searchsorted(np.quantile(values, np.linspace(0.1, 0.9, 9)), values)

    labels = site.labels if site.labels.dtype.kind == "i" else binned(site.labels)
    terms = []
    for bins in map(binned, dense(table_of(site)).T):
        pairs = bins * (labels.max() + 1) + labels
        joint, first, second = (np.bincount(codes)[codes] for codes in (pairs, bins, labels))
        terms.append(np.log(len(labels) * joint / (first * second)))
    # The library's estimate is from nearest neighbours, and is off by about 1 / sqrt(rows).
    yield _zero(np.column_stack(terms) - site.fitted.scores_, errors=np.sqrt(rows))


def _correlations(site: Site, test: str, rows: float) -> Sums:
    """Each score gives a column's correlation with its best guess from the label, bar the sign.

    A correlation r of standardised x and g makes the terms x g - r (x^2 + g^2) / 2 add up to zero.
    """
    fitted, table, labels = site.fitted, dense(table_of(site)), site.labels
    column = stats.zscore(table)
    if test.endswith("regression"):
        target, freedom = stats.zscore(labels)[:, None], 1
        guess = target * np.sign((column * target).mean(axis=0))
    else:
        guess = stats.zscore(pd.DataFrame(column).groupby(labels).transform("mean").to_numpy())
        freedom = len(np.unique(labels)) - 1
    explained = fitted.scores_ * freedom / (fitted.scores_ * freedom + rows - freedom - 1)
    if test == "chi2":
        explained = fitted.scores_ * table.mean(axis=0) / (rows * table.var(axis=0))
    size = np.abs(fitted.scores_) if test == "r_regression" else np.sqrt(explained)
    # Where the correlation is weak, the training rows' may have the other sign than the table's.
    flipped = expit(-2 * rows * size * (column * guess).mean(axis=0))
    errors = (
        1
        + np.sqrt(rows * (freedom - 1) / (1 + rows * size**2))
        + 2 * rows * size * np.sqrt(flipped)
    )
    # chi2 does not depend on the column's variance.
    own = 1 if test == "chi2" else column**2
    yield _zero(column * guess - size * (own + guess**2) / 2, errors)


def _isotonic(site: Site) -> Part:
    """Its thresholds are training rows' own scores, and each step's height is a mean label."""
    fitted = site.fitted

    def sums(rows: float) -> Sums:
        answers = fitted.predict(np.clip(np.ravel(site.table()), fitted.X_min_, fitted.X_max_))
        heights = Cells(fitted.y_thresholds_)
        terms = _indicator(heights.find(answers), len(heights.sizes), site.labels - answers)
        yield Totals(terms, np.zeros(len(heights.sizes)))

    return site.part(values=(StoredValues(fitted.X_thresholds_, 0),), sums=sums)


def _sigmoid(site: Site, rows: float) -> Sums:
    scores = np.ravel(site.table())
    # Platt's targets are moved off 0 and 1 by about one row's worth.
    residuals = site.labels - site.fitted.predict(scores)
    terms = np.column_stack([residuals, residuals * scores])
    yield _zero(terms, errors=np.array([1, np.abs(scores).mean()]))


def _with(sums: Callable[[Site, float], Sums]) -> Callable[[Site], Part]:
    return lambda site: site.part(sums=partial(sums, site))


KNOWN: dict[str, Callable[[Site], Part]] = {
    "StandardScaler": _standard_scaler,
    "RobustScaler": _robust_scaler,
    "PowerTransformer": _with(_power_transformer),
    "SimpleImputer": _simple_imputer,
    "TargetEncoder": lambda s: s.part(values=categories(s), sums=partial(_target_encoder, s)),
    "GaussianNB": _with(_gaussian_bayes),
    **dict.fromkeys(("BernoulliNB", "ComplementNB", "MultinomialNB"), _with(_discrete_bayes)),
    "CategoricalNB": _with(_categorical_bayes),
    **dict.fromkeys(("PCA", "IncrementalPCA", "TruncatedSVD"), _with(_components)),
    "LinearDiscriminantAnalysis": _with(_linear_discriminant),
    "QuadraticDiscriminantAnalysis": _with(_quadratic_discriminant),
    **dict.fromkeys(("KMeans", "MiniBatchKMeans"), _with(_k_means)),
    "NearestCentroid": _with(_centroids),
    "VarianceThreshold": _with(_variance_threshold),
    **dict.fromkeys(("SelectKBest", "SelectPercentile", "SelectFpr"), _univariate_selector),
    **dict.fromkeys(("SelectFdr", "SelectFwe", "GenericUnivariateSelect"), _univariate_selector),
    "IsotonicRegression": _isotonic,
    "_SigmoidCalibration": _with(_sigmoid),
}
