"""Methods by the names that the command line, sweep files and saved models use."""

from collections.abc import Mapping
from pkgutil import resolve_name
from typing import Any

from sfdl_dask.errors import unknown
from sfdl_dask.methods.base import Method
from sfdl_dask.methods.calibration import Calibration
from sfdl_dask.methods.persistence import Origin, SavedModel, read_model
from sfdl_dask.runtime.storage import Location

METHODS = {
    "sfdl": "sfdl.estimator:SFDL",
    "sda": "sda.estimator:SDA",
    "cosine": "baselines.cosine:Cosine",
    "msm": "baselines.set_estimators:MSM",
    "dcc": "baselines.set_estimators:DCC",
    "mmd": "baselines.set_estimators:MMD",
    "mda": "baselines.set_estimators:MDA",
    "ahisd": "baselines.set_estimators:AHISD",
    "chisd": "baselines.set_estimators:CHISD",
    "sanp": "baselines.set_estimators:SANP",
    "cdl": "baselines.set_estimators:CDL",
    "dfrv": "baselines.set_estimators:DFRV",
    "lmkml": "baselines.set_estimators:LMKML",
    "lda": "baselines.still_estimators:LDA",
    "lpp": "baselines.still_estimators:LPP",
    "lfda": "baselines.still_estimators:LFDA",
    "cdef": "baselines.still_estimators:CDEF",
    "palo-lda": "baselines.still_estimators:PaLoLDA",
}


def method_class(name: str) -> type[Method]:
    if name not in METHODS:
        raise unknown("method", name, METHODS)
    found: type[Method] = resolve_name(f"sfdl_dask.methods.{METHODS[name]}")
    return found


def build(name: str, preset: str | None = None, params: Mapping[str, Any] | None = None) -> Method:
    """An unfitted estimator, with `params` set over the preset's or the default ones."""
    method, params = method_class(name), params or {}
    if preset not in (None, "paper"):
        raise unknown("preset", preset, ["paper"])
    valid = method().get_params()
    for parameter in params:
        if parameter not in valid:
            raise unknown(f"{name} parameter", parameter, valid)
    return (method.paper if preset else method)(**params)


def load_model(location: Location) -> Any:
    """Open a saved model. Nothing in its files is executed, and no module is imported by name.

    Parameters
    ----------
    location : path or URL
        Where `save` or `sfdl train` wrote it, in this release or an earlier one.

    Returns
    -------
    Method
        The fitted estimator.

    Examples
    --------
    >>> from sfdl_dask import SFDL, load_model, simulate
    >>> sets = simulate("memory://to-load", subjects=2, frames=4, overwrite=True)
    >>> SFDL.paper(n_atoms=2).fit(sets).save("memory://model", overwrite=True)
    >>> load_model("memory://model").classes_.tolist()
    ['person000', 'person001']
    """
    return restored(*read_model(location))


def restored(saved: SavedModel, origin: Origin) -> Method:
    model = build(saved.method, params=saved.params)
    model.calibration_, model.origin_ = Calibration.popped(saved.values), origin
    model.fitted_, model.classes_, model.recipe_ = saved.values, saved.classes, saved.recipe
    return model
