"""The base of the estimators that have `transform`."""

from collections.abc import Callable
from typing import Any

from sklearn.base import ClassNamePrefixFeaturesOutMixin, TransformerMixin

from covey.core.rollback import all_or_nothing


class Transformer(ClassNamePrefixFeaturesOutMixin, TransformerMixin):
    _check_fitted: Callable[..., None]

    @all_or_nothing
    def fit_transform(self, X: Any, y: Any = None, **fit_params: Any) -> Any:
        """Call `fit`, and then `transform` the same rows."""
        return super().fit_transform(X, y, **fit_params)

    def get_feature_names_out(self, input_features: Any = None) -> Any:
        """Return a name for each column of `transform`: the class's in lower case, and the column's number."""
        self._check_fitted(thoroughly=True)
        return super().get_feature_names_out(input_features)
