"""The pickled form of what users store: a format number, and plain arrays and numbers by name.

| Format | Adds |
|---|---|
| 2 | A summary's `rounding` and `n_counted`; a fit's `covariance` and `_has_offset` |
| | An estimator's `_names`, `optimizer` and its state; `feature_names` of `Fits` |
| 3 | `_target_names` of `Moments` and the estimators; an estimator's `_stream`, in place of `_states` |
| | `_estimated` of `Fit` and `Path`; a path's `standardize_penalty` and `_fold_weights` |
| | `converged`, `stderr`, `_loss` and `_has_offset` of `Fits` |
| | `levels` and `_shrunk` of a fit; an estimator's `categorical`, `levels_` and `_shrunk` |
"""

from typing import Any, ClassVar

import numpy as np

from ..data.summary import FLOAT64_ROUNDING, Summary

FORMAT = 3
State = dict[str, Any]
SUMMARY_FIELDS = "n_rows", "weight", "origin", "offset", "scatter", "low", "high", "rounding", "n_counted"
ATTRIBUTES = {"offset": "mean_remainder"}  # where they differ from the stored names


def stored_summary(summary: Summary) -> State:
    return {name: getattr(summary, ATTRIBUTES.get(name, name)) for name in SUMMARY_FIELDS}


def restored_summary(fields: State) -> Summary:
    return Summary(**{ATTRIBUTES.get(name, name): value for name, value in fields.items()})


def migrated_summary(fields: State, version: int) -> State:
    if version < 2:
        fields = fields | {
            "rounding": np.full(len(fields["origin"]) - 1, FLOAT64_ROUNDING),
            "n_counted": fields["n_rows"],
        }
    return fields


class Stored:
    """`_STORED` maps each name in the pickle to its attribute. Other attributes go by their own names."""

    _STORED: ClassVar[dict[str, str]]

    def __getstate__(self) -> State:
        names = {attribute: name for name, attribute in self._STORED.items()}
        return {"format": FORMAT} | {
            names.get(attribute, attribute): value for attribute, value in vars(self).items()
        }

    def __setstate__(self, state: State) -> None:
        if (version := state["format"]) > FORMAT:
            raise ValueError(
                f"this {type(self).__name__} was stored in format {version} by a later fastgd; "
                "upgrade to open it"
            )
        fields = self._migrated(state, version)
        vars(self).update(
            (self._STORED.get(name, name), value) for name, value in fields.items() if name != "format"
        )

    def _migrated(self, state: State, version: int) -> State:
        """`state`, of that format, in this one."""
        return state
