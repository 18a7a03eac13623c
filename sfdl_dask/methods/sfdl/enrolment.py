"""Adding people to a model, with W fixed."""

from collections.abc import Collection
from typing import Any, NamedTuple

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
from sfdl_dask.methods.sfdl.people import Person, people_of, scoring_array, with_people
from sfdl_dask.runtime.tasks import compute, inline, share
from sfdl_dask.runtime.threads import one_blas_thread

REFIT_STEPS = 5
# W collapses a trained person's exemplars, so they understate what a newcomer would take from that
# person's new sets. Newcomers' energies are scaled to make up for it, by shares that were chosen on
# separate people. With remainders, which a W from P people has whitened poorly, by P / (P + 7).
_SHARE, _PEOPLE_FOR_HALF = 0.8, 7


class _Frames(NamedTuple):
    """Of one set, or of one subject."""

    rows: np.ndarray  # y
    lengths: np.ndarray  # of each y, before it was scaled
    total: np.ndarray  # the sum of x


def _frames(features: np.ndarray, embedding: Embedding) -> _Frames:
    x = embedding.evened(features)
    return _Frames(*embedding.projected(x), x.sum(axis=0, keepdims=True))


def _by_subject(fitted: dict[str, Any], sets: Sets) -> dict[Any, _Frames]:
    each, found = scoring.for_each_set(fitted, sets, _frames), {}
    for subject in np.unique(sets.subjects).tolist():
        own = (each[i] for i in np.flatnonzero(sets.subjects == subject))
        found[subject] = _Frames(*map(np.concatenate, zip(*own, strict=True)))
    return found


def _remainders(embedding: Embedding, subjects: Collection[_Frames]) -> Any:
    """What W misses of each subject's mean, if the model can tell."""
    if embedding.mean is None:
        return [None] * len(subjects)
    means = np.array([own.total.sum(axis=0) / len(own.rows) for own in subjects])
    return embedding.remainders(means - embedding.mean)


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
    if remainder is None or (known and not len(known["remainders"])):  # W holds a trained person
        return (known or {}) | person
    if known:
        remainder = (remainder + known["remainders"][0]) / 2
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


def _scale(person: Person, name: str, share: float, length: float) -> None:
    """Scale the energies by `share`, and give a remainder its part of the first atom's length.

    `length` is the usual one of the person's y before it is scaled.
    """
    atoms = person[name] = person[name] * np.float32(np.sqrt(share))
    if len(person.get("remainders", ())):
        inside = length * np.linalg.norm(person["exemplars"].mean(axis=0))
        whole = np.hypot(inside, np.linalg.norm(person["remainders"])) or 1
        atoms[:1] *= inside / whole
        person["remainder_gains"] = np.array([np.sqrt(share) / whole], np.float32)


def enrolled(
    fitted: dict[str, Any], classes: np.ndarray, sets: Sets, n_atoms: int
) -> dict[str, Any]:
    """The model with these labelled sets' people, in the order of their sorted names."""
    new, embedded = _by_subject(fitted, sets), scoring.is_embedded(fitted)
    if "nuisance" in fitted and "remainders" not in fitted:
        fitted = fitted | {
            "remainders": fitted["nuisance"][:0],
            "remainder_gains": np.zeros(0, np.float32),
            "remainder_starts": np.zeros(len(classes) + 1, np.int64),
        }
    people = people_of(fitted, classes)
    n_atoms = atoms_allowed(n_atoms, len(fitted["projection"])) if embedded else n_atoms
    with one_blas_thread():
        remainders = _remainders(Embedding.of(fitted), new.values())
        for (subject, frames), remainder in zip(new.items(), remainders, strict=True):
            person = _person(frames.rows, remainder, people.get(subject), n_atoms)
            people[subject] = {name: part for name, part in person.items() if name in fitted}
    changed, everyone = with_people(fitted, people), np.array(sorted(people))
    if not embedded:
        return changed
    name = scoring_array(fitted)
    if name == "atoms":  # Eq. 7's bases stay subspaces
        changed["atoms"] = _refitted(changed, np.isin(everyone, list(new)))
    people = people_of(changed, everyone)
    for subject, frames in new.items():
        portion = (1 + _SHARE) / 2 if subject in classes else _SHARE  # half of them is new
        if len(people[subject].get("remainders", ())):
            portion = fitted["n_trained"] / (fitted["n_trained"] + _PEOPLE_FOR_HALF)
        _scale(people[subject], name, portion, frames.lengths.mean())
    return with_people(changed, people)
