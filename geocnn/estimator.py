"""geocnn as a scikit-learn classifier."""

from collections.abc import Mapping
from dataclasses import fields
from typing import Any, Self

import numpy as np
import pandas as pd
import polars as pl
from sklearn.base import BaseEstimator, ClassifierMixin
from sklearn.utils.validation import check_is_fitted, column_or_1d

from geocnn.config import ReadOptions
from geocnn.errors import InputError
from geocnn.geotagger import Geotagger


class GeotagClassifier(ClassifierMixin, BaseEstimator):
    """Posts to landmark ids, for `cross_val_score`, `GridSearchCV` and their like.

    It takes the arguments of `Geotagger.fit`, and every setting is a parameter that can be searched. As any
    classifier, it answers only with the `classes_` that it saw in `fit`; its `tagger_` ranks the whole list.
    """

    def __init__(self, landmarks: Any = None, config: str = "fusion", seed: int = 0, **settings: Any) -> None:
        self.landmarks, self.config, self.seed, self.settings = landmarks, config, seed, settings

    def get_params(self, deep: bool = True) -> dict[str, Any]:
        return super().get_params(deep=False) | self.settings

    def set_params(self, **params: Any) -> Self:
        own = {name: params.pop(name) for name in super().get_params(deep=False) if name in params}
        self.settings = self.settings | params
        return super().set_params(**own)

    def fit(self, X: Any, y: Any) -> Self:
        """Learn from posts `X`, a table or a list of texts or records, and each one's landmark id `y`."""
        posts, labels = _as_frame(X), column_or_1d(y)
        if pd.isna(labels).any():
            raise InputError(
                f"y: row {pd.isna(labels).argmax()} has no landmark id; leave such posts out, or use Geotagger.fit"
            )
        self.classes_, class_of_post = np.unique(labels, return_inverse=True)
        ids = _as_ids(labels)
        # For probabilities, cross_val_predict numbers the classes anew, so that only X still has their ids.
        if "landmark_id" in posts and pd.api.types.is_integer_dtype(labels):
            own = _as_ids(posts["landmark_id"])
            ids = own if len(set(own)) == len(set(zip(own, ids, strict=True))) == len(self.classes_) else ids
        columns = [pair for pair in self.settings.get("column", ()) if not pair.startswith("landmark_id")]
        settings = {"refit": True, **self.settings, "seed": self.seed, "column": [*columns, "landmark_id=landmark_id"]}
        self.tagger_ = Geotagger.fit(posts.assign(landmark_id=ids), self.landmarks, self.config, **settings)
        self.class_ids_ = ids[np.unique(class_of_post, return_index=True)[1]]
        return self

    def predict_proba(self, X: Any) -> np.ndarray:
        """[post, class], given that each post is at one of `classes_`."""
        check_is_fitted(self)
        reading = {
            field.name: self.settings[field.name] for field in fields(ReadOptions) if field.name in self.settings
        }
        table = self.tagger_.predict_proba(_as_frame(X), **reading).reindex(columns=self.class_ids_, fill_value=0)
        probabilities = table.to_numpy(float) + 1e-12
        return probabilities / probabilities.sum(axis=1, keepdims=True)

    def predict(self, X: Any) -> np.ndarray:
        """The likeliest of `classes_` for each post."""
        likeliest = self.predict_proba(X).argmax(axis=1)
        return self.classes_[likeliest]


def _as_frame(posts: Any) -> pd.DataFrame:
    if isinstance(posts, pd.DataFrame | pl.DataFrame):
        return posts.to_pandas() if isinstance(posts, pl.DataFrame) else posts
    return pd.DataFrame([post if isinstance(post, Mapping) else {"text": post} for post in posts])


def _as_ids(labels: Any) -> np.ndarray:
    """As a run spells them: text, in which 77.0 is 77."""
    return (
        pd.Series(np.asarray(labels), dtype=object).astype(str).str.replace(r"^(\d+)\.0$", r"\1", regex=True).to_numpy()
    )
