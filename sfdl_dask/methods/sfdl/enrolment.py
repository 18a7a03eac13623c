"""Adding people to a model, with W fixed."""

from concurrent.futures import ThreadPoolExecutor
from dataclasses import replace
from typing import Any, NamedTuple

import numpy as np

from sfdl_dask.data.sets import Sets
from sfdl_dask.data.views import evenly
from sfdl_dask.kernels.labelled import Labelled
from sfdl_dask.kernels.linalg.subspaces import directions_of_rows
from sfdl_dask.kernels.margin import oriented
from sfdl_dask.methods.sfdl.blocks import ClassBlocks
from sfdl_dask.methods.sfdl.embedded import EmbeddedModel
from sfdl_dask.methods.sfdl.embedding import Embedding
from sfdl_dask.methods.sfdl.exemplars import EXEMPLARS
from sfdl_dask.methods.sfdl.margin import descent
from sfdl_dask.methods.sfdl.margin.model import MarginModel
from sfdl_dask.methods.sfdl.model import Model, Person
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


def _by_subject(model: Model, sets: Sets) -> dict[Any, _Frames]:
    each, found = model.for_each_set(sets, _frames), {}
    for subject in np.unique(sets.subjects).tolist():
        own = (each[i] for i in np.flatnonzero(sets.subjects == subject))
        found[subject] = _Frames(*map(np.concatenate, zip(*own, strict=True)))
    return found


def _remainders(embedding: Embedding, subjects: dict[Any, _Frames]) -> dict[Any, np.ndarray]:
    """What W misses of each subject's mean, if the model can tell."""
    if embedding.nuisance is None or not subjects:
        return {}
    means = np.array([own.total.sum(axis=0) / len(own.rows) for own in subjects.values()])
    with one_blas_thread():
        found = embedding.remainders(means - embedding.mean)
    return dict(zip(subjects, found, strict=True))


def _person(rows: np.ndarray, old: np.ndarray | None, n_atoms: int) -> Person:
    """The `old` rows, which stand for what is known of the person, weigh as much as the new."""
    kept = rows[evenly(len(rows), EXEMPLARS)]
    if old is not None:
        rows = np.concatenate([old * np.float32(np.sqrt(len(rows) / max(len(old), 1))), rows])
        kept = np.concatenate([old, kept])
    basis = oriented(directions_of_rows(rows)[1][:n_atoms], rows.sum(axis=0))
    return {"atoms": basis, "bases": basis, "exemplars": kept[evenly(len(kept), EXEMPLARS)]}


def _with_atoms(
    model: Model, people: dict[Any, Person], new: dict[Any, _Frames], n_atoms: int
) -> dict[Any, Person]:
    """Everyone, with the `new` subjects' atoms and exemplars made from their frames."""
    people, remembered = dict(people), "atoms"
    if isinstance(model, EmbeddedModel):
        n_atoms, remembered = descent.atoms_allowed(n_atoms, len(model.projection)), "exemplars"
    nobody = {name: rows[:0] for name, rows in model.by_subject.items()}
    with one_blas_thread():
        for subject, frames in new.items():
            old = people[subject][remembered] if subject in people else None
            made, person = _person(frames.rows, old, n_atoms), people.get(subject, nobody)
            people[subject] = {name: made.get(name, part) for name, part in person.items()}
    if not isinstance(model, MarginModel):  # Eq. 7's bases stay subspaces
        return people
    changed, everyone = model.with_people(people), np.array(sorted(people))
    return replace(changed, atoms=_refitted(changed, np.isin(everyone, list(new)))).people(everyone)


def _refitted(model: MarginModel, new: np.ndarray) -> np.ndarray:
    """The atoms, with those of the `new` subjects trained against everyone's exemplars.

    Given W, J is a sum over subjects, so the others take part with no atoms and stay as they are.
    """
    counts, atoms = np.diff(model.atom_starts), model.atoms.copy()
    moving, starts = np.repeat(new, counts), np.append(0, np.cumsum(counts * new))
    rows, bounds = model.exemplars, model.exemplar_starts
    labels = np.repeat(np.arange(len(bounds) - 1), np.diff(bounds))
    block = share("exemplars", Labelled(rows, np.arange(len(rows)), labels))
    blocks = ClassBlocks([block], bounds[[0, -1]], bounds, rows.shape[1])
    with inline():
        margin = descent.against_everyone(blocks, starts)
        state = descent.begin(descent.standing_at(share("atoms", atoms[moving]), starts), margin)
        for _ in range(REFIT_STEPS):
            state = descent.step(state, margin)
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


def enrolled(model: Model, classes: np.ndarray, sets: Sets, n_atoms: int) -> Model:
    """The model with these labelled sets' people, in the order of their sorted names."""
    new = _by_subject(model, sets)
    if not isinstance(model, EmbeddedModel):
        return model.with_people(_with_atoms(model, model.people(classes), new, n_atoms))
    if model.nuisance is not None and model.remainders is None:
        model = replace(
            model,
            remainders=model.nuisance[:0],
            remainder_gains=np.zeros(0, np.float32),
            remainder_starts=np.zeros(len(classes) + 1, np.int64),
        )
    known, name = model.people(classes), model.scored_by
    in_w = {subject for subject, person in known.items() if not len(person.get("remainders", ()))}
    outside = {subject: frames for subject, frames in new.items() if subject not in in_w}
    with ThreadPoolExecutor(1) as aside:
        pending = aside.submit(_remainders, model.embedding, outside)
        people, remainders = _with_atoms(model, known, new, n_atoms), pending.result()
    for subject, frames in new.items():
        person = people[subject]
        if subject in remainders:
            portion = model.n_trained / (model.n_trained + _PEOPLE_FOR_HALF)
            people[subject] = _with_remainder(person, name, remainders[subject], frames, portion)
        else:
            portion = (1 + _SHARE) / 2 if subject in known else _SHARE  # half of them is new
            person[name] = person[name] * np.float32(portion**0.5)
    return model.with_people(people)
