"""bss as a scikit-learn transformer."""

import math
import numbers
from typing import Any, Self

import numpy as np
from numpy.typing import ArrayLike, NDArray
from sklearn.base import BaseEstimator, ClassNamePrefixFeaturesOutMixin, TransformerMixin
from sklearn.utils.validation import check_array, check_is_fitted, check_random_state, validate_data

from ._arrays import describe_input, fit_model, save_array
from ._command import Progress, open_workspace

_DTYPES = [np.float64, np.float32]


class ICA(ClassNamePrefixFeaturesOutMixin, TransformerMixin, BaseEstimator):  # type: ignore[misc]
    """Independent component analysis, in place of ``sklearn.decomposition.FastICA``.

    Parameters
    ----------
    n_components : int, optional
        The number of sources. By default it is the rank of the data.
    algorithm, nonlinearity, pca : str
        As the flags of ``bss separate``.
    max_iter, tol : optional
        The flags ``--max-passes`` and ``--tolerance``.
    random_state : int, RandomState or None
        The seed. None is the command's default seed, so results are repeatable.
    options : dict, optional
        Other flags of ``bss separate``, such as ``{"refine": True}``.
    progress : bool or callable
        Whether to print the progress of a long fit, or a function of the stage and its completed fraction.

    Attributes
    ----------
    components_ : ndarray of shape (n_components, n_features)
        The unmixing matrix: the sources are ``(X - mean_) @ components_.T``.
    mixing_ : ndarray of shape (n_features, n_components)
    mean_ : ndarray of shape (n_features,)
    n_iter_ : int
        The passes over the training set.
    result_ : Result
        The fields of result.json, such as ``verdict``.
    """

    def __init__(
        self,
        n_components: int | None = None,
        *,
        algorithm: str = "auto",
        nonlinearity: str = "auto",
        pca: str = "eig",
        max_iter: int | None = None,
        tol: float | None = None,
        random_state: int | np.random.RandomState | None = None,
        options: dict[str, object] | None = None,
        progress: Progress = False,
    ) -> None:
        self.n_components = n_components
        self.algorithm = algorithm
        self.nonlinearity = nonlinearity
        self.pca = pca
        self.max_iter = max_iter
        self.tol = tol
        self.random_state = random_state
        self.options = options
        self.progress = progress

    def fit(self, X: ArrayLike, y: object = None) -> Self:
        """Estimates the unmixing matrix of X, samples x channels."""
        self._fit_array(X)
        return self

    def fit_transform(self, X: ArrayLike, y: object = None) -> NDArray[Any]:
        """Fits X, and returns its sources."""
        return self._unmix(self._fit_array(X))

    def transform(self, X: ArrayLike) -> NDArray[Any]:
        """Returns the sources of X, samples x sources."""
        check_is_fitted(self)
        return self._unmix(validate_data(self, X, dtype=_DTYPES, reset=False))

    def inverse_transform(self, X: ArrayLike) -> NDArray[Any]:
        """Projects sources back to the channels."""
        check_is_fitted(self)
        sources = check_array(X, dtype=_DTYPES)
        mixture: NDArray[Any] = sources @ self.mixing_.T.astype(sources.dtype)
        mixture += self.mean_.astype(sources.dtype)
        return mixture

    def _fit_array(self, X: ArrayLike) -> NDArray[Any]:
        array: NDArray[Any] = validate_data(self, X, dtype=_DTYPES, ensure_min_samples=2, ensure_min_features=2)
        seed = self.random_state
        if seed is not None and not isinstance(seed, numbers.Integral):
            seed = check_random_state(seed).randint(2**31)
        options = describe_input(array, None) | {
            "sources": self.n_components,
            "algorithm": self.algorithm,
            "nonlinearity": self.nonlinearity,
            "pca": self.pca,
            "max_passes": self.max_iter,
            "tolerance": self.tol,
            "seed": seed,
        }
        with open_workspace() as workspace:
            path = save_array(array, "X", workspace)
            model, self.result_ = fit_model(path, options | (self.options or {}), workspace, self.progress)
        self.components_, self.mixing_ = np.array(model["unmixing"], float), np.array(model["patterns"], float).T
        self.mean_ = np.array(model["mean"], float)
        self.n_iter_ = math.ceil(self.result_.passes)
        return array

    def _unmix(self, array: NDArray[Any]) -> NDArray[Any]:
        """Works in blocks that stay in the cache, and centres first so that an offset costs no precision."""
        block_length = max(256, 2**16 // array.shape[1])
        weights = np.ascontiguousarray(self.components_.T, array.dtype)
        means = np.tile(self.mean_.astype(array.dtype), (min(block_length, len(array)), 1))
        sources = np.empty((len(array), len(self.components_)), array.dtype)
        for start in range(0, len(array), block_length):
            block = array[start : start + block_length]
            np.matmul(block - means[: len(block)], weights, out=sources[start : start + block_length])
        return sources

    @property
    def _n_features_out(self) -> int:
        return len(self.components_)

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.transformer_tags.preserves_dtype = ["float64", "float32"]
        return tags
