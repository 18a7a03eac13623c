"""A model's arrays, taken apart by subject and put together again."""

from typing import Any

import numpy as np

from sfdl_dask.kernels.ragged import starts_of

STARTS = {
    "atoms": "atom_starts",
    "bases": "basis_starts",
    "exemplars": "exemplar_starts",
    "remainders": "remainder_starts",
    "remainder_gains": "remainder_starts",
}

Person = dict[str, np.ndarray]  # a subject's rows of each array in `STARTS` that the model has


def scoring_array(fitted: dict[str, Any]) -> str:
    """Eq. 7's atoms are not orthonormal, so such a model scores with bases of their spans."""
    return "bases" if "bases" in fitted else "atoms"


def people_of(fitted: dict[str, Any], classes: np.ndarray) -> dict[Any, Person]:
    names = [name for name in STARTS if name in fitted]
    parts = (np.split(fitted[name], fitted[STARTS[name]][1:-1]) for name in names)
    return {
        subject: dict(zip(names, own, strict=True))
        for subject, *own in zip(classes.tolist(), *parts, strict=True)
    }


def with_people(fitted: dict[str, Any], people: dict[Any, Person]) -> dict[str, Any]:
    """The model with these people, in the order of their sorted names."""
    ordered, changed = [people[subject] for subject in sorted(people)], dict(fitted)
    for name in ordered[0]:
        parts = [person[name] for person in ordered]
        changed[name], changed[STARTS[name]] = np.concatenate(parts), starts_of(parts)
    return changed


def without(fitted: dict[str, Any], classes: np.ndarray, subject: Any) -> dict[str, Any]:
    people = people_of(fitted, classes)
    del people[subject]
    return with_people(fitted, people)
