"""The base of the estimators that have `transform`."""

from typing import Any

from sklearn.base import ClassNamePrefixFeaturesOutMixin, TransformerMixin

from covey.estimators.rollback import all_or_nothing


class Transformer(ClassNamePrefixFeaturesOutMixin, TransformerMixin):
    @all_or_nothing
    def fit_transform(self, X: Any, y: Any = None, **fit_params: Any) -> Any:
        """Call `fit`, and then `transform` the same rows."""
        return super().fit_transform(X, y, **fit_params)
