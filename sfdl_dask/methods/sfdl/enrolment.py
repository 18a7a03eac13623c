"""Adding people to a model, with W fixed."""

from concurrent.futures import ThreadPoolExecutor
from typing import Any, NamedTuple

import numpy as np

from sfdl_dask.data.sets import Sets
from sfdl_dask.data.views import evenly
from sfdl_dask.kernels.linalg.subspaces import directions_of_rows
from sfdl_dask.kernels.margin import oriented
from sfdl_dask.kernels.neighbors import Queries
from sfdl_dask.methods.sfdl.blocks import Blocks
from sfdl_dask.methods.sfdl.margin import descent, scoring
from sfdl_dask.methods.sfdl.margin.embedding import Embedding
from sfdl_dask.methods.sfdl.margin.start import EXEMPLARS, atoms_allowed
from sfdl_dask.methods.sfdl.people import STARTS, Person, people_of, scoring_array, with_people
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


def _remainders(fitted: dict[str, Any], subjects: dict[Any, _Frames]) -> dict[Any, np.ndarray]:
    """What W misses of each subject's mean, if the model can tell."""
    if "nuisance" not in fitted or not subjects:
        return {}
    means = np.array([own.total.sum(axis=0) / len(own.rows) for own in subjects.values()])
    with one_blas_thread():
        found = Embedding.of(fitted).remainders(means - fitted["mean"])
    return dict(zip(subjects, found, strict=True))


def _person(rows: np.ndarray, known: Person | None, n_atoms: int) -> Person:
    """What is already known of the person weighs as much as the new rows."""
    kept = rows[evenly(len(rows), EXEMPLARS)]
    if known:
        old = known.get("exemplars", known["atoms"])
        rows = np.concatenate([old * np.float32(np.sqrt(len(rows) / max(len(old), 1))), rows])
        kept = np.concatenate([old, kept])
    basis = oriented(directions_of_rows(rows)[1][:n_atoms], rows.sum(axis=0))
    return {"atoms": basis, "bases": basis, "exemplars": kept[evenly(len(kept), EXEMPLARS)]}


def _with_atoms(
    fitted: dict[str, Any], people: dict[Any, Person], new: dict[Any, _Frames], n_atoms: int
) -> dict[Any, Person]:
    """Everyone, with the `new` subjects' atoms and exemplars made from their frames."""
    people, embedded = dict(people), scoring.is_embedded(fitted)
    n_atoms = atoms_allowed(n_atoms, len(fitted["projection"])) if embedded else n_atoms
    nobody = {name: fitted[name][:0] for name in STARTS if name in fitted}
    with one_blas_thread():
        for subject, frames in new.items():
            made = _person(frames.rows, people.get(subject), n_atoms)
            person = people.get(subject, nobody)
            people[subject] = {name: made.get(name, part) for name, part in person.items()}
    if not embedded or scoring_array(fitted) != "atoms":  # Eq. 7's bases stay subspaces
        return people
    changed, everyone = with_people(fitted, people), np.array(sorted(people))
    atoms = _refitted(changed, np.isin(everyone, list(new)))
    return people_of(changed | {"atoms": atoms}, everyone)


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
        state = descent.begin(blocks, share("atoms", atoms[moving]), starts)
        for _ in range(REFIT_STEPS):
            state = descent.step(state, blocks)
        atoms[moving] = compute([state.search])[0]["point"]
    return atoms


def _with_remainder(
    person: Person, name: str, remainder: np.ndarray, frames: _Frames, portion: float
) -> Person:
    """The remainder takes its part of the first atom's length. Energies are scaled by `portion`."""
    remainder = np.vstack([person["remainders"], remainder]).mean(axis=0, keepdims=True)
    inside = frames.lengths.mean() * np.linalg.norm(person["exemplars"].mean(axis=0))
    whole, scale = np.hypot(inside, np.linalg.norm(remainder)) or 1, np.float32(portion**0.5)
    atoms = scale * person[name]
    atoms[:1] *= inside / whole
    gains = np.array([scale / whole], np.float32)
    return person | {name: atoms, "remainders": remainder, "remainder_gains": gains}


def enrolled(
    fitted: dict[str, Any], classes: np.ndarray, sets: Sets, n_atoms: int
) -> dict[str, Any]:
    """The model with these labelled sets' people, in the order of their sorted names."""
    if "nuisance" in fitted and "remainders" not in fitted:
        fitted = fitted | {
            "remainders": fitted["nuisance"][:0],
            "remainder_gains": np.zeros(0, np.float32),
            "remainder_starts": np.zeros(len(classes) + 1, np.int64),
        }
    known, new, name = people_of(fitted, classes), _by_subject(fitted, sets), scoring_array(fitted)
    in_w = {subject for subject, person in known.items() if not len(person.get("remainders", ()))}
    with ThreadPoolExecutor(1) as aside:
        pending = aside.submit(_remainders, fitted, {s: new[s] for s in new if s not in in_w})
        people, remainders = _with_atoms(fitted, known, new, n_atoms), pending.result()
    for subject, frames in new.items():
        person = people[subject]
        if subject in remainders:
            portion = fitted["n_trained"] / (fitted["n_trained"] + _PEOPLE_FOR_HALF)
            people[subject] = _with_remainder(person, name, remainders[subject], frames, portion)
        elif scoring.is_embedded(fitted):
            portion = (1 + _SHARE) / 2 if subject in known else _SHARE  # half of them is new
            person[name] = person[name] * np.float32(portion**0.5)
    return with_people(fitted, people)
