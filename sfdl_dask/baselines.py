"""The methods that the SFDL and SDA papers compare with (docs/methods/baselines.md)."""

from sfdl_dask.methods.baselines.cosine import Cosine
from sfdl_dask.methods.baselines.set_estimators import (
    AHISD,
    CDL,
    CHISD,
    DCC,
    DFRV,
    LMKML,
    MDA,
    MMD,
    MSM,
    SANP,
)
from sfdl_dask.methods.baselines.still_estimators import CDEF, LDA, LFDA, LPP, PaLoLDA

__all__ = [
    "AHISD",
    "CDEF",
    "CDL",
    "CHISD",
    "DCC",
    "DFRV",
    "LDA",
    "LFDA",
    "LMKML",
    "LPP",
    "MDA",
    "MMD",
    "MSM",
    "SANP",
    "Cosine",
    "PaLoLDA",
]
