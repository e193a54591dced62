"""The base class and the input validation that the transformers share."""

from typing import Any

from sklearn.base import BaseEstimator, ClassNamePrefixFeaturesOutMixin, TransformerMixin

from ..errors import InputError


class BaseTransformer(ClassNamePrefixFeaturesOutMixin, TransformerMixin, BaseEstimator):
    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.input_tags.two_d_array = False
        return tags


def validate_column(X: Any) -> Any:
    """Reject strings and data frames, whose iteration does not yield rows."""
    if isinstance(X, str) or hasattr(X, "columns"):
        raise InputError(f"X must be a list or a single column, got a {type(X).__name__}")
    return X
