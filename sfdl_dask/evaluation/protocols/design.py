"""A design is a protocol applied to one body of data: its trials, and what to say about them."""

import os
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import cached_property, partial
from pathlib import Path, PurePosixPath
from typing import Any, Literal

import numpy as np

from sfdl_dask.data.experiment import Experiment
from sfdl_dask.data.ingest.lists import read_pairs, read_subjects
from sfdl_dask.data.inputs import as_sets
from sfdl_dask.data.names import spelt_as
from sfdl_dask.data.published import PUBLISHED
from sfdl_dask.data.sets import STILL, Sets
from sfdl_dask.data.store.contents import open_store
from sfdl_dask.errors import InputError, unknown
from sfdl_dask.evaluation.points import changed_parameters
from sfdl_dask.evaluation.protocols import pair_lists, splits
from sfdl_dask.evaluation.protocols.faceless import with_faceless
from sfdl_dask.evaluation.protocols.pairs import Pairs
from sfdl_dask.evaluation.protocols.splits import MOST_FOLDS, Material
from sfdl_dask.evaluation.protocols.subsets import generator
from sfdl_dask.evaluation.protocols.trials import Trial
from sfdl_dask.methods.building import (
    build_estimator,
    seeded,
)
from sfdl_dask.methods.interfaces import HasSignatures, supports
from sfdl_dask.runtime.storage import Location, digest, without_secrets
from sfdl_dask.runtime.user_code import find, is_ours
from sfdl_dask.validation import Count, Whole, checked

PROTOCOLS: dict[str, Callable[[Material], list[Trial]]] = {
    "stored": splits.stored,
    "per-person": splits.per_person,
    "honda": partial(splits.per_person, usual=1),
    "mobo": partial(splits.per_person, usual=1),
    "eth80": partial(splits.per_person, usual=5),
    "ytc": splits.ytc,
    "ytf": pair_lists.ytf,
    "cox-s2v": splits.cox_s2v,
    "cox-face-db": splits.cox_face_db,
    "kfold": splits.kfold,
    "subject-kfold": splits.subject_kfold,
    "pairs": pair_lists.pair_list,
}
_WITH_PAIRS = ("ytf", "pairs")


@dataclass(frozen=True, eq=False)
class Design:
    sets: Sets
    name: str
    url: str  # without credentials; "" unless the sets are a whole store
    experiment: Experiment
    protocol: str
    seed: int
    trials: list[Trial]
    departures: list[str]

    @classmethod
    def of(
        cls,
        data: Any,
        labels: Any = None,
        *,
        scenario: Any = None,
        protocol: Any = None,
        groups: Any = None,
        seed: int = 0,
        n_folds: int | None = None,
        train_sets: int | None = None,
        pairs: Location | None = None,
        train_subjects: Location | Sequence[str] | None = None,
    ) -> "Design":
        """`data` is a store's path, a Dataset, or a list of arrays with `labels`."""
        sets, experiment, url, faceless = _open(data)
        name = PurePosixPath(url).name.removesuffix(".zarr") or "sets"
        url = url if isinstance(data, str | os.PathLike) and labels is scenario is None else ""
        sets = as_sets(sets, labels, scenario)
        if sets.subjects.dtype.kind == "f" and not (sets.subjects % 1).any():  # 1.0 is named "1"
            sets = replace(sets, subjects=sets.subjects.astype(np.int64))
        implied = "pairs" if pairs else "cox-s2v" if train_subjects is not None else None
        if pairs and experiment.protocol == "ytf":
            implied = "ytf"
        if protocol is None:
            protocol = implied or ("per-person" if train_sets else _own_protocol(sets, experiment))
        splitter, protocol = _splitter_and_name(protocol, n_folds)
        if train_sets is not None and protocol != "per-person":
            raise InputError(f"train_sets needs the protocol per-person, not {protocol}.")
        if groups is not None and splitter is None:
            raise InputError(f"groups needs a scikit-learn splitter, not the protocol {protocol}.")
        if pairs and protocol not in _WITH_PAIRS:
            raise InputError(f"A pair list needs the protocol ytf or pairs, not {protocol}.")
        if train_subjects is not None and protocol != "cox-s2v":
            raise InputError(f"Training subjects need the protocol cox-s2v, not {protocol}.")

        if (seed := checked(Whole, seed, "seed")) >= 2**63:
            raise InputError(f"seed must be below 2**63; got {seed}.")
        given = Material(sets, generator("protocol", seed), experiment)
        given.departures += experiment.departures
        if not given.labelled.any():
            raise InputError("No set has a subject. Evaluation needs labels.")
        if protocol in _WITH_PAIRS:
            given.pairs = _pair_list(given, pairs)
        people = sets.subjects[given.labelled]
        if given.pairs is None and len(np.unique(people)) == len(people):
            raise InputError(
                "Nobody has two sets or more, so nothing can be tested. To cut each person's "
                "pictures into sets of N, ingest them with --sets-of N."
            )
        if isinstance(train_subjects, str | os.PathLike):
            train_subjects = read_subjects(train_subjects)
        if train_subjects is not None:
            given.train_subjects = spelt_as(train_subjects, sets.subjects.astype(str).tolist())
        given.train_sets = checked(Count | None, train_sets, "train_sets")
        if n_folds is not None and splitter is None:
            if protocol == "stored" or given.pairs is not None or train_subjects is not None:
                raise InputError(
                    "These folds come from a list. To set their number, choose a protocol that "
                    "draws them, such as kfold."
                )
            given.n_folds = checked(Count, n_folds, "n_folds")
            if given.n_folds > MOST_FOLDS:
                raise InputError(f"n_folds is {n_folds:,}; the limit is {MOST_FOLDS:,}.")
            if not protocol.endswith(("kfold", "per-person")):
                given.depart(f"The number of folds is set to {n_folds}.")
        if splitter is None:
            trials = PROTOCOLS[protocol](given)
        else:
            trials = splits.from_splitter(given, splitter, groups, seed)
        trials = with_faceless(trials, sets, faceless if labels is scenario is None else ())
        protocol = f"{train_sets} per person" if train_sets else protocol
        return cls(sets, name, url, experiment, protocol, seed, trials, given.departures)

    @cached_property
    def key(self) -> str:
        return digest(self.protocol, self.seed, [trial.key for trial in self.trials])

    @property
    def folds(self) -> list[int]:
        return list(range(len(self.trials)))

    def trial(self, fold: int) -> Trial:
        if checked(Whole, fold, "fold") >= len(self.trials):
            raise InputError(
                f"There is no fold {fold}: the protocol {self.protocol} has folds 0 to "
                f"{len(self.trials) - 1}."
            )
        return self.trials[fold]

    def estimator(
        self, name: Any, preset: str | None = None, params: Any = None, folder: Path | None = None
    ) -> Any:
        data = self.experiment, self.protocol, self.seed
        return estimator_for(*data, name, preset, params, folder)

    def spelling(self, estimator: Any) -> tuple[str | None, dict[str, Any]]:
        """The preset and the fewest parameters that would give this estimator in a sweep."""
        changes: dict[str | None, Any] = {None: changed_parameters(estimator)}
        for preset in (None, "paper") if is_ours(estimator) else ():
            usual = self.estimator(estimator.name, preset).get_params()
            own = estimator.get_params().items()
            changes[preset] = {k: v for k, v in own if repr(v) != repr(usual[k])}
        preset, given = min(changes.items(), key=lambda found: len(found[1]))
        seeds = [k for k, v in given.items() if k.endswith("random_state") and v == self.seed]
        return preset, {name: value for name, value in given.items() if name not in seeds}

    def scoring(self, method: Any, preset: str | None) -> Literal["own", "sild"]:
        """How pairs are scored unless the user says: by SILD where the paper does."""
        as_published = preset and self.protocol == "ytf" and supports(method, HasSignatures)
        return "sild" if as_published else "own"


def estimator_for(
    experiment: Experiment,
    protocol: str | None,
    seed: int,
    name: Any,
    preset: str | None = None,
    params: Mapping[str, Any] | None = None,
    folder: Path | None = None,
) -> Any:
    """`params` over the seed and, with a preset, over the paper's parameters for this data.

    A user's files are looked for in `folder`, or else in the working one.
    """
    params = dict(params or {})
    paper = _paper_parameters(experiment, protocol, str(name).lower()) if preset else {}
    estimator = build_estimator(name, preset, paper | params, folder or Path.cwd())
    return seeded(estimator, seed, always=isinstance(name, str) and "random_state" not in params)


def _splitter_and_name(protocol: Any, n_folds: int | None) -> tuple[Any, str]:
    """No splitter for a protocol of ours. A splitter's class takes `n_folds` as its `n_splits`."""
    if isinstance(protocol, str) and ":" not in protocol:
        if protocol.lower() not in PROTOCOLS:
            raise unknown("protocol", protocol, PROTOCOLS)
        return None, protocol.lower()
    splitter = find(protocol, Path.cwd()) if isinstance(protocol, str) else protocol
    if isinstance(splitter, type):
        try:
            splitter = splitter(**({"n_splits": n_folds} if n_folds else {}))
        except (TypeError, ValueError) as error:
            raise InputError(f"The splitter cannot be built: {error}") from error
    elif n_folds is not None:
        raise InputError("The splitter decides the number of folds. Leave n_folds out.")
    return splitter, type(splitter).__name__ if hasattr(splitter, "split") else "given"


def _paper_parameters(experiment: Experiment, protocol: str | None, name: str) -> dict[str, Any]:
    published = PUBLISHED.get(protocol or experiment.protocol or "")
    return ((published.parameters if published else {}) | experiment.paper).get(name, {})


def _open(data: Any) -> tuple[Any, Experiment, str, list[list[str]]]:
    if isinstance(data, str | os.PathLike):
        store = open_store(data)
        return store.sets, store.experiment, without_secrets(store.url), store.faceless
    if hasattr(data, "data_vars"):
        from sfdl_dask.data.store.dataset import experiment_of

        chosen = set(np.ravel(data.get("subject", ())).tolist())  # it may be a part of its store
        faceless = [entry for entry in data.attrs.get("faceless", ()) if entry[1] in chosen]
        return data, experiment_of(data), data.attrs.get("store", ""), faceless
    return data, Experiment(), "", []


def _own_protocol(sets: Sets, experiment: Experiment) -> str:
    if experiment.protocol:
        return experiment.protocol
    if experiment.splits:
        return "stored"
    if experiment.pair_lists:
        return "pairs"
    stills = sets.scenarios == STILL
    return "subject-kfold" if stills.any() and not stills.all() else "kfold"


def _pair_list(given: Material, path: Location | None) -> Pairs | None:
    if path:
        listed = read_pairs(path)
    elif given.experiment.pair_lists:
        listed = next(iter(given.experiment.pair_lists.values()))
    else:
        return None
    given.departures += listed.departures
    positions = listed.positions(given.sets.names)
    subjects = given.sets.subjects[positions]
    if listed.same is None and not given.labelled[positions].all():
        raise InputError("The pair list has no column 'same', and some of its sets no subject.")
    alike = subjects[:, 0] == subjects[:, 1]
    same = np.asarray(alike if listed.same is None else listed.same, bool)
    if count := np.count_nonzero((same != alike) & given.labelled[positions].all(axis=1)):
        given.depart(f"The labels of {count} pairs contradict their sets' subjects, and are used.")
    return Pairs(positions, same, listed.fold)
