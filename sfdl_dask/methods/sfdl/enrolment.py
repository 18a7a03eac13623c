"""Adding people to a model, and removing them, with W fixed."""

from typing import Any

import numpy as np

from sfdl_dask.data.sets import Sets
from sfdl_dask.data.views import evenly
from sfdl_dask.kernels.margin import oriented
from sfdl_dask.kernels.neighbors import Queries
from sfdl_dask.kernels.subspaces import directions_of_rows
from sfdl_dask.methods.sfdl import margin, scoring
from sfdl_dask.methods.sfdl.blocks import Blocks
from sfdl_dask.methods.sfdl.gallery import EXEMPLARS, atoms_allowed, starts_of
from sfdl_dask.runtime.tasks import compute, inline, share
from sfdl_dask.runtime.threads import one_blas_thread

REFIT_STEPS = 5
# W collapses a trained person's exemplars, so they understate what a newcomer would take from that
# person's new sets. Newcomers' energies are scaled by this, chosen on separate simulated people.
NEWCOMER_SHARE = 0.8
UPDATED_SHARE = (1 + NEWCOMER_SHARE) / 2  # half of an updated person is new
_STARTS = {"atoms": "atom_starts", "bases": "basis_starts", "exemplars": "exemplar_starts"}

Person = dict[str, np.ndarray]  # a subject's rows of each array in `_STARTS` that the model has


def _people(fitted: dict[str, Any], classes: np.ndarray) -> dict[Any, Person]:
    names = [name for name in _STARTS if name in fitted]
    parts = (np.split(fitted[name], fitted[_STARTS[name]][1:-1]) for name in names)
    return {
        subject: dict(zip(names, own, strict=True))
        for subject, *own in zip(classes.tolist(), *parts, strict=True)
    }


def _with_people(fitted: dict[str, Any], people: dict[Any, Person]) -> dict[str, Any]:
    ordered, changed = [people[subject] for subject in sorted(people)], dict(fitted)
    for name in ordered[0]:
        parts = [person[name] for person in ordered]
        changed[name], changed[_STARTS[name]] = np.concatenate(parts), starts_of(parts)
    return changed


def _person(rows: np.ndarray, known: Person | None, n_atoms: int) -> Person:
    """What is already known of the person weighs as much as the new rows."""
    kept = rows[evenly(len(rows), EXEMPLARS)]
    if known:
        old = known.get("exemplars", known["atoms"])
        rows = np.concatenate([old * np.float32(np.sqrt(len(rows) / max(len(old), 1))), rows])
        kept = np.concatenate([old, kept])
    basis = oriented(directions_of_rows(rows)[1][:n_atoms], rows.sum(axis=0))
    return {"atoms": basis, "bases": basis, "exemplars": kept[evenly(len(kept), EXEMPLARS)]}


def _refitted(fitted: dict[str, Any], name: str, new: np.ndarray) -> np.ndarray:
    """The array `name`, with the `new` subjects' atoms trained against everyone's exemplars.

    Given W, J is a sum over subjects, so the others take part with no atoms and stay as they are.
    """
    counts, atoms = np.diff(fitted[_STARTS[name]]), fitted[name].copy()
    moving, starts = np.repeat(new, counts), np.append(0, np.cumsum(counts * new))
    rows, bounds = fitted["exemplars"], fitted["exemplar_starts"]
    labels = np.repeat(np.arange(len(bounds) - 1), np.diff(bounds))
    block = share("exemplars", Queries(rows, np.arange(len(rows)), labels))
    blocks = Blocks([block], bounds[[0, -1]], bounds, rows.shape[1])
    with inline():
        state = margin.begin(blocks, share(name, atoms[moving]), starts)
        for _ in range(REFIT_STEPS if name == "atoms" else 0):  # Eq. 7's bases stay subspaces
            state = margin.step(state, blocks)
        atoms[moving] = compute([state.search])[0]["point"]
    return atoms


def enrolled(
    fitted: dict[str, Any], classes: np.ndarray, sets: Sets, n_atoms: int
) -> dict[str, Any]:
    """The model with these labelled sets' people, in the order of their sorted names."""
    people, rows = _people(fitted, classes), scoring.embedded_rows(fitted, sets)
    if scoring.is_embedded(fitted):
        n_atoms = atoms_allowed(n_atoms, len(fitted["projection"]))
    with one_blas_thread():
        for subject in np.unique(sets.subjects).tolist():
            own = np.concatenate([rows[i] for i in np.flatnonzero(sets.subjects == subject)])
            person = _person(own, people.get(subject), n_atoms)
            people[subject] = {name: part for name, part in person.items() if name in fitted}
    changed = _with_people(fitted, people)
    if not scoring.is_embedded(fitted):
        return changed
    name = "bases" if "bases" in fitted else "atoms"  # the one that scores
    new, known = (np.isin(sorted(people), among) for among in (sets.subjects, classes))
    shares = np.where(new, np.where(known, UPDATED_SHARE, NEWCOMER_SHARE), 1)
    scales = np.repeat(np.sqrt(shares, dtype=np.float32), np.diff(changed[_STARTS[name]]))
    return changed | {name: scales[:, None] * _refitted(changed, name, new)}


def without(fitted: dict[str, Any], classes: np.ndarray, subject: Any) -> dict[str, Any]:
    people = _people(fitted, classes)
    del people[subject]
    return _with_people(fitted, people)
