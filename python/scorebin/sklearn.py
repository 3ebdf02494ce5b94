"""The fitted rule as a scikit-learn estimator."""

from typing import Any, Literal, Self

import numpy as np
from numpy.typing import NDArray

from scorebin import _core
from scorebin._base.arrays import check_same_rows, named_columns, real_array
from scorebin._base.extras import needs_extra
from scorebin._base.input import as_table, as_vector, as_weights
from scorebin._base.lazy import refuse_lazy
from scorebin._base.settings import as_choice
from scorebin._base.types import Labels
from scorebin._scores.data.config import ExecutionConfig, QuantizerConfig
from scorebin._scores.data.criteria import Criterion
from scorebin._scores.data.sample import ScoreSample, borrow_sample
from scorebin._scores.data.schema import ScoreSchema
from scorebin._scores.fit.quantizer import fit_quantizer
from scorebin._scores.measure.frame import Rows
from scorebin._scores.measure.task import Task
from scorebin._scores.results.fit import retention_under
from scorebin.errors import ContractError

with needs_extra("sklearn"):
    from sklearn.base import BaseEstimator, TransformerMixin
    from sklearn.utils import Tags
    from sklearn.utils.validation import (
        _check_feature_names_in,
        check_is_fitted,
        validate_data,
    )

__all__ = ["FisherBinner"]

_USUAL_BINS = 8


class FisherBinner(TransformerMixin, BaseEstimator):
    """Put rows of scores into the bins that keep the most Fisher information.

    Parameters
    ----------
    n_bins
        By default 8, or one more than the number of columns if that is larger, but no more than
        there are distinct rows.
    criterion, config
        As in `scorebin.fit_quantizer`. A criterion may name the columns of a data frame.
    encode
        What `transform` returns: one column of bin numbers, or a column of 0 and 1 for each bin.
    n_threads
        As in `scorebin.ExecutionConfig`.

    Attributes
    ----------
    result_ : QuantizerResult
        The fit, with its reports.
    quantizer_ : Quantizer
        The rule, which can be saved and applied without scikit-learn.
    labels_ : numpy.ndarray
        The bins of the training rows.
    n_bins_, n_features_in_ : int
        The numbers of bins and of columns.
    feature_names_in_ : numpy.ndarray
        The names of the columns, if they had any.
    """

    def __init__(
        self,
        n_bins: int | None = None,
        *,
        criterion: Criterion | None = None,
        config: QuantizerConfig | None = None,
        encode: Literal["ordinal", "onehot"] = "ordinal",
        n_threads: int | None = None,
    ) -> None:
        self.n_bins = n_bins
        self.criterion = criterion
        self.config = config
        self.encode = encode
        self.n_threads = n_threads

    def fit(self, X: Any, y: Any = None, sample_weight: Any = None) -> Self:
        """Fit the rule to scores ``X`` of shape [N, P]. Weights may be signed; ``y`` is ignored."""
        as_choice(self.encode, "encode", ("ordinal", "onehot"))
        sample = self._sample(X, sample_weight, reset=True)
        self.result_ = fit_quantizer(
            sample,
            n_bins=_usual_bins(sample) if self.n_bins is None else self.n_bins,
            criterion=self.criterion,
            config=self.config,
            execution=self._execution,
        )
        self.quantizer_, self.labels_ = self.result_.quantizer, self.result_.labels
        self.n_bins_ = self.quantizer_.n_bins
        return self

    def predict(self, X: Any) -> Labels:
        """Return the bin of each row."""
        check_is_fitted(self, "quantizer_")
        return self.quantizer_.predict_scores(self._sample(X), execution=self._execution)

    def fit_predict(self, X: Any, y: Any = None, sample_weight: Any = None) -> Labels:
        """Fit the rule, and return the bins of the same rows."""
        return self.fit(X, y, sample_weight).labels_

    def transform(self, X: Any) -> NDArray[np.integer[Any]]:
        """Return the bins as a table, in the form that ``encode`` asks for."""
        labels = self.predict(X)[:, None]
        if self.encode == "ordinal":
            return labels
        return np.asarray(labels == np.arange(self.n_bins_)).view(np.int8)

    def score(self, X: Any, y: Any = None, sample_weight: Any = None) -> float:
        """Return the share of the criterion's information in these rows that the rule keeps."""
        check_is_fitted(self, "quantizer_")
        rule, sample = self.quantizer_, self._sample(X, sample_weight)
        rank_rtol = None if self.config is None else self.config.rank_rtol
        task = Task.of(sample, rule.criterion, rule.n_bins, rank_rtol, self._execution)
        return retention_under(rule.criterion, rule._bin(task).checked())

    def get_feature_names_out(self, input_features: Any = None) -> NDArray[np.object_]:
        """Return ``bin``, or ``bin_0``, ``bin_1``... for one-hot output."""
        check_is_fitted(self, "quantizer_")
        _check_feature_names_in(self, input_features, generate_names=False)
        one_hot = [f"bin_{label}" for label in range(self.n_bins_)]
        return np.array(["bin"] if self.encode == "ordinal" else one_hot, dtype=object)

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        tags.transformer_tags.preserves_dtype = []
        return tags

    @property
    def _execution(self) -> ExecutionConfig:
        return ExecutionConfig(n_threads=self.n_threads)

    def _sample(self, X: Any, weights: Any = None, *, reset: bool = False) -> ScoreSample:
        """Check the input by scikit-learn's conventions, then by ours."""
        refuse_lazy(X, "X")
        check_same_rows({"X": X, "sample_weight": weights})
        if np.ma.is_masked(X):  # scikit-learn would drop the mask.
            as_table(X, "X")
        values = validate_data(
            self, X, reset=reset, ensure_all_finite=False, ensure_min_samples=2 if reset else 1
        )
        table = as_table(values, "X")
        if (by_name := named_columns(X, "X")) is not None:
            # Mixed columns came out as float64, but the rank must follow the coarsest of them.
            epsilons = (real_array(column[:1], "X")[1] for column in by_name.values())
            table = table._replace(epsilon=max(epsilons))
        if weights is not None:
            weights = as_vector(weights, "sample_weight", len(values))
            if not weights.any():
                raise ContractError("sample_weight must hold at least one non-zero weight")
        names = getattr(self, "feature_names_in_", None)
        schema = None if names is None else ScoreSchema(names)
        return borrow_sample(table, as_weights(weights, len(values)), schema)


def _usual_bins(sample: ScoreSample) -> int:
    wanted = max(_USUAL_BINS, sample.scores.shape[1] + 1)
    return _core.count_distinct(Rows.of(sample, None), wanted)
