"""Adding people to a model, with W fixed."""

from typing import Any

import numpy as np

from sfdl_dask.data.sets import Sets
from sfdl_dask.data.views import evenly
from sfdl_dask.kernels.margin import oriented
from sfdl_dask.kernels.neighbors import Queries
from sfdl_dask.kernels.subspaces import directions_of_rows
from sfdl_dask.methods.sfdl import margin, scoring
from sfdl_dask.methods.sfdl.blocks import Blocks
from sfdl_dask.methods.sfdl.embedding import Embedding
from sfdl_dask.methods.sfdl.gallery import EXEMPLARS, atoms_allowed
from sfdl_dask.methods.sfdl.people import Person, people_of, with_people
from sfdl_dask.runtime.tasks import compute, inline, share
from sfdl_dask.runtime.threads import one_blas_thread

REFIT_STEPS = 5
# W collapses a trained person's exemplars, so they understate what a newcomer would take from that
# person's new sets. Newcomers' energies are scaled by this, chosen on separate people.
NEWCOMER_SHARE = 0.85
UPDATED_SHARE = (1 + NEWCOMER_SHARE) / 2  # half of an updated person is new


def _summary(features: np.ndarray, embedding: Embedding) -> tuple[np.ndarray, np.ndarray | None]:
    """A set's rows y, and the sum of its x − mean at the same scales."""
    x = embedding.evened(features)
    rows, scales = embedding.projected(x)
    return rows, None if embedding.mean is None else scales[:, 0] @ (x - embedding.mean)


def _described(
    fitted: dict[str, Any], sets: Sets
) -> dict[Any, tuple[np.ndarray, np.ndarray | None]]:
    """Each subject's rows y, and what W misses of their mean, if the model can tell."""
    embedding, summaries = Embedding.of(fitted), scoring.for_each_set(fitted, sets, _summary)
    subjects = np.unique(sets.subjects).tolist()
    own = [[summaries[i] for i in np.flatnonzero(sets.subjects == subject)] for subject in subjects]
    rows = [np.concatenate([part for part, _ in parts]) for parts in own]
    remainders: Any = [None] * len(subjects)
    if embedding.nuisance is not None:
        sums = np.array([sum(total for _, total in parts) for parts in own])
        with one_blas_thread():
            remainders = embedding.remainders(sums / np.array([[len(y)] for y in rows], np.float32))
    return dict(zip(subjects, zip(rows, remainders, strict=True), strict=True))


def _person(
    rows: np.ndarray, remainder: np.ndarray | None, known: Person | None, n_atoms: int
) -> Person:
    """What is already known of the person weighs as much as the new rows."""
    kept = rows[evenly(len(rows), EXEMPLARS)]
    if known:
        old = known.get("exemplars", known["atoms"])
        rows = np.concatenate([old * np.float32(np.sqrt(len(rows) / max(len(old), 1))), rows])
        kept = np.concatenate([old, kept])
    basis = oriented(directions_of_rows(rows)[1][:n_atoms], rows.sum(axis=0))
    person = {"atoms": basis, "bases": basis, "exemplars": kept[evenly(len(kept), EXEMPLARS)]}
    if remainder is None:
        return person
    if known:
        remainder = (remainder + known["remainders"].sum(axis=0)) / 2
    return person | {"remainders": remainder[None], "remainder_gains": np.ones(1, np.float32)}


def _refitted(fitted: dict[str, Any], new: np.ndarray) -> np.ndarray:
    """The atoms, with those of the `new` subjects trained against everyone's exemplars.

    Given W, J is a sum over subjects, so the others take part with no atoms and stay as they are.
    """
    counts, atoms = np.diff(fitted["atom_starts"]), fitted["atoms"].copy()
    moving, starts = np.repeat(new, counts), np.append(0, np.cumsum(counts * new))
    rows, bounds = fitted["exemplars"], fitted["exemplar_starts"]
    labels = np.repeat(np.arange(len(bounds) - 1), np.diff(bounds))
    block = share("exemplars", Queries(rows, np.arange(len(rows)), labels))
    blocks = Blocks([block], bounds[[0, -1]], bounds, rows.shape[1])
    with inline():
        state = margin.begin(blocks, share("atoms", atoms[moving]), starts)
        for _ in range(REFIT_STEPS):
            state = margin.step(state, blocks)
        atoms[moving] = compute([state.search])[0]["point"]
    return atoms


def _scale(person: Person, name: str, share: float) -> None:
    """Scale the atoms by `share`. A remainder takes its part of the first atom's length."""
    atoms = person[name] = person[name] * np.float32(np.sqrt(share))
    if len(person.get("remainders", ())):
        inside = np.linalg.norm(person["exemplars"].mean(axis=0))
        whole = np.hypot(inside, np.linalg.norm(person["remainders"])) or 1
        atoms[:1] *= inside / whole
        person["remainder_gains"] = np.array([np.sqrt(share) / whole], np.float32)


def enrolled(
    fitted: dict[str, Any], classes: np.ndarray, sets: Sets, n_atoms: int
) -> dict[str, Any]:
    """The model with these labelled sets' people, in the order of their sorted names."""
    new, embedded = _described(fitted, sets), scoring.is_embedded(fitted)
    if "nuisance" in fitted and "remainders" not in fitted:
        fitted = fitted | {
            "remainders": fitted["nuisance"][:0],
            "remainder_gains": np.zeros(0, np.float32),
            "remainder_starts": np.zeros(len(classes) + 1, np.int64),
        }
    people = people_of(fitted, classes)
    n_atoms = atoms_allowed(n_atoms, len(fitted["projection"])) if embedded else n_atoms
    with one_blas_thread():
        for subject, (rows, remainder) in new.items():
            person = _person(rows, remainder, people.get(subject), n_atoms)
            people[subject] = {name: part for name, part in person.items() if name in fitted}
    changed, everyone = with_people(fitted, people), np.array(sorted(people))
    if not embedded:
        return changed
    name = "bases" if "bases" in fitted else "atoms"  # the one that scores
    if name == "atoms":  # Eq. 7's bases stay subspaces
        changed["atoms"] = _refitted(changed, np.isin(everyone, list(new)))
    people = people_of(changed, everyone)
    for subject in new:
        _scale(people[subject], name, UPDATED_SHARE if subject in classes else NEWCOMER_SHARE)
    return with_people(changed, people)
