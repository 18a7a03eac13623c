"""The types of the parameters that several estimators have. `Method.plan` checks them."""

from dataclasses import fields
from typing import Any, Literal

import numpy as np

from sfdl_dask.data.sets import Sets
from sfdl_dask.errors import InputError
from sfdl_dask.validation import Whole, checked

Descriptor = Any  # `Features.of` checks it, against the sets
Seed = Any  # `seed_of` checks it, where it is used
Pooling = Literal["mean", "closest"]


def configured(part: Any, method: Any) -> Any:
    """The dataclass `part`, with the method's parameters of its fields' names."""
    return part(**{field.name: getattr(method, field.name) for field in fields(part)})


def seed_of(random_state: Seed) -> int:
    """A whole number as it is; otherwise a draw, as scikit-learn's `random_state` asks."""
    if random_state is None or isinstance(random_state, np.random.RandomState):
        return int((random_state or np.random).randint(2**31 - 1))
    return checked(Whole, random_state, "random_state")


def paired(sets: Sets, value: Any) -> tuple[Sets, np.ndarray]:
    """The sets that pairs of positions name, and the pairs as positions among those."""
    positions = np.asarray(value)
    if positions.shape[1:] != (2,) or not positions.size or positions.dtype.kind not in "iu":
        raise InputError(f"pairs must be whole numbers shaped (n, 2); got {positions.shape}.")
    if outside := positions[(positions < 0) | (positions >= len(sets))].tolist():
        raise InputError(f"pairs names set {outside[0]}, but there are {len(sets)} sets.")
    used, among = np.unique(positions, return_inverse=True)
    return sets.take(used), among.reshape(positions.shape)
