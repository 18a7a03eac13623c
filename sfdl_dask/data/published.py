"""What the two papers say about each of their data sets."""

from dataclasses import dataclass, field
from typing import Any

from sfdl_dask.data.experiment import Experiment


@dataclass(frozen=True)
class Published:
    subjects: int
    sets: int
    size: tuple[int, int] | None
    parameters: dict[str, dict[str, Any]] = field(default_factory=dict)


PUBLISHED = {
    "honda": Published(20, 59, (30, 30), {"sfdl": {"n_atoms": 20}}),
    "mobo": Published(24, 96, (30, 30), {"sfdl": {"n_atoms": 25}}),
    "ytc": Published(47, 1910, (30, 30), {"sfdl": {"n_atoms": 35}}),
    "ytf": Published(1595, 3425, (30, 30), {"sfdl": {"n_atoms": 40}}),
    "cox-s2v": Published(1000, 5000, (120, 96)),
    "cox-face-db": Published(1000, 4000, None),
}


def published_experiment(protocol: str, *departures: str, **lists: Any) -> Experiment:
    return Experiment(protocol, PUBLISHED[protocol].parameters, list(departures), **lists)
