"""The trial of a verification protocol."""

from sfdl_dask.evaluation.trials import Verification

__all__ = ["Verification"]
