"""`fit`."""

from typing import Any, Never

from ..arguments.categories import checked_categorical
from ..arguments.sources import with_labels_taken
from ..arguments.targets import checked_loss
from ..errors import warn
from .clusters import Clustered
from .covariance import check_request
from .options import SGD, Batch, Callback, checked_settings
from .penalties import checked_penalty
from .prepare import loaded, prepare
from .results import Fit
from .small import small_fit
from .solve import solve

# For options that the kernels or other libraries have.
CURES = {
    **dict.fromkeys(
        ("lr", "learning_rate", "eta0"), "pass solver=fastgd.Batch(lr=...) or solver=fastgd.SGD(lr=...)"
    ),
    **{
        name: f"pass solver=fastgd.SGD({name}=...)" for name in ("batch_size", "sampling", "rng", "optimizer")
    },
    **dict.fromkeys(("random_state", "seed"), "pass solver=fastgd.SGD(rng=...)"),
    **{name: f"pass solver=fastgd.Batch({name}=...)" for name in ("reduction", "atol")},
    **dict.fromkeys(("alpha", "C", "penalty"), "the penalties are l1= and l2="),
    "standardize": "use standardize_penalty=",
    "delta": "pass loss=fastgd.Huber(delta)",
    "epochs": "use max_iter=",
    "fit_intercept": "use intercept=",
    "weights": "use sample_weight=",
}


def fit(
    X: Any,
    y: Any = None,
    *,
    solver: str | Batch | SGD = "auto",
    loss: Any = "squared",
    l1: float = 0.0,
    l2: float = 0.0,
    positive: bool = False,
    penalty_factor: Any = None,
    standardize_penalty: bool = False,
    bounds: Any = None,
    categorical: Any = None,
    sample_weight: Any = None,
    intercept: bool = True,
    scaling: str | None = "standard",
    theta0: Any = None,
    max_iter: int | None = None,
    tol: float | None = None,
    callback: Callback | None = None,
    progress: bool | None = None,
    offset: Any = None,
    covariance: str | Clustered | None = None,
    **misplaced: Never,
) -> Fit:
    """Minimises J on the data as it is, in any units.

    Parameters
    ----------
    X : array, table, sparse matrix, Dask array or dataframe, device array, Moments or Chunks
    y : array of shape (m,) or (m, k), or str
        Each of k columns gets its own model and promise. Softmax takes class numbers from 0.
        A string names a column of the table X, which is then no feature. `Moments` and `Chunks`
        hold their own.
    solver : {"auto", "batch", "sgd"}, Batch or SGD
    loss : str or loss object
    l1, l2 : float
        Add l1·‖coef‖₁ and l2/2·‖coef‖² to J.
    positive : bool
        Keeps `coef` at or above 0.
    penalty_factor : array of shape (n,) or dict by column name, optional
        Multiplies each coefficient's penalty. 0 leaves it free, and names that are left out get 1.
    standardize_penalty : bool
        Penalises each coefficient times its column's standard deviation, so that units do not matter.
    bounds : (low, high) or dict of such pairs by column name, optional
        Each end is a number or n values.
    categorical : list of names, or for an array of positions, optional
        Columns that are categories, besides those whose dtype says so. Each level gets a coefficient.
    sample_weight : array of shape (m,) or str, optional
    intercept : bool
    scaling : {"standard", "range", "mean_max", "mean_range"} or None
        It changes the path of `Batch` and `SGD`, never the problem: `theta0`, the penalties and
        every result are in the caller's units.
    theta0 : array or float, optional
        The start. The default is zeros with a given `lr`, and otherwise the best constant.
    max_iter : int, optional
        The default is 1,000, or 10,000 for `Batch`.
    tol : float, optional
        `converged` promises J − J* ≤ tol × J₀, where J₀ is the best constant's cost; for quantile loss, J
        itself if that is less. The default is
        1e-10 for "auto" (1e-6 with a kink), 1e-6 for `Batch` and 1e-3 for `SGD`.
        With 0, all `max_iter` iterations run.
    callback : callable, optional
        Called as `callback(iteration, theta, cost)`. Returning True stops the fit.
    progress : bool, optional
        None shows a bar on a terminal after two seconds.
    offset : array of shape (m,) or str, optional
        Added to h. The model then needs one to predict.
    covariance : {"classic", "robust"} or Clustered, optional
        Fills `Fit.covariance` and `Fit.stderr`. It is for smooth losses with no penalty.
    **misplaced
        Any other option is refused, with a hint at what to use.

    Returns
    -------
    Fit

    Warns
    -----
    ConvergenceWarning
        If the fit could not prove `tol`.

    Examples
    --------
    >>> model = fastgd.fit([[1.0], [2.0], [3.0]], [3.0, 5.0, 7.0])
    >>> model.converged, model.theta.round(9)
    (True, array([1., 2.]))
    """
    for name in misplaced:
        cure = CURES.get(name, "see help(fastgd.fit)")
        raise TypeError(f"fit() got an unexpected keyword argument {name!r}; {cure}")
    formula = checked_loss(loss)
    penalty = checked_penalty(l1, l2, positive, penalty_factor, standardize_penalty, bounds)
    settings = checked_settings(
        formula, solver, intercept, scaling, max_iter, tol, penalty, callback=callback, progress=progress
    )
    given, listed = (y, sample_weight, offset), checked_categorical(categorical)
    if covariance is not None:
        check_request(covariance, formula, penalty, clusters=True)
        if isinstance(covariance, Clustered):
            X, given, labels = with_labels_taken(X, given, "labels", covariance.labels, listed)
            covariance = Clustered(labels)
        settings = settings._replace(covariance=covariance)
    source = loaded(X, given, formula, settings, listed)
    if theta0 is None and (model := small_fit(source, formula, settings)):
        return model
    model, notices = solve(prepare(source, formula, settings), settings, theta0)
    for category, text in notices.items():
        warn(text, category)
    return model
