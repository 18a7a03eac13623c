"""A design is a protocol applied to one body of data: its trials, and what to say about them."""

import os
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from pathlib import PurePosixPath
from typing import Any

import numpy as np

from sfdl_dask.data.experiment import Experiment
from sfdl_dask.data.ingest.lists import read_pairs, read_subjects
from sfdl_dask.data.names import spelt_as
from sfdl_dask.data.published import PUBLISHED
from sfdl_dask.data.sets import STILL, Sets, as_sets
from sfdl_dask.data.store.contents import open_store
from sfdl_dask.errors import InputError
from sfdl_dask.evaluation.protocols import pair_lists, splits
from sfdl_dask.evaluation.protocols.pairs import Pairs
from sfdl_dask.evaluation.protocols.splits import Material
from sfdl_dask.evaluation.protocols.subsets import generator
from sfdl_dask.evaluation.protocols.trials import Trial
from sfdl_dask.methods.base import Method
from sfdl_dask.methods.parameters import choice, whole
from sfdl_dask.methods.registry import build
from sfdl_dask.runtime.storage import Location, digest, without_secrets

PROTOCOLS: dict[str, Callable[[Material], list[Trial]]] = {
    "stored": splits.stored,
    "honda": splits.one_video_each,
    "mobo": splits.one_video_each,
    "ytc": splits.ytc,
    "ytf": pair_lists.ytf,
    "cox-s2v": splits.cox_s2v,
    "cox-face-db": splits.cox_face_db,
    "kfold": splits.kfold,
    "subject-kfold": splits.subject_kfold,
    "pairs": pair_lists.pair_list,
}
_WITH_PAIRS = ("ytf", "pairs")
_MOST_FOLDS = 1000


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
        protocol: str | None = None,
        seed: int = 0,
        n_folds: int | None = None,
        pairs: Location | None = None,
        train_subjects: Location | Sequence[str] | None = None,
    ) -> "Design":
        """`data` is a store's path, a Dataset, or a list of arrays with `labels`."""
        sets, experiment, url = _open(data)
        name = PurePosixPath(url).name.removesuffix(".zarr") or "sets"
        url = url if isinstance(data, str | os.PathLike) and labels is scenario is None else ""
        sets = as_sets(sets, labels, scenario)
        if sets.subjects.dtype.kind == "f" and not (sets.subjects % 1).any():  # 1.0 is named "1"
            sets = replace(sets, subjects=sets.subjects.astype(np.int64))
        implied = "pairs" if pairs else "cox-s2v" if train_subjects is not None else None
        if pairs and experiment.protocol == "ytf":
            implied = "ytf"
        protocol = protocol or implied or _own_protocol(sets, experiment)
        protocol = choice("protocol", str(protocol).lower(), PROTOCOLS)
        if pairs and protocol not in _WITH_PAIRS:
            raise InputError(f"A pair list needs the protocol ytf or pairs, not {protocol}.")
        if train_subjects is not None and protocol != "cox-s2v":
            raise InputError(f"Training subjects need the protocol cox-s2v, not {protocol}.")

        if (seed := whole("seed", seed, 0)) >= 2**63:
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
        if n_folds is not None:
            if protocol == "stored" or given.pairs is not None or train_subjects is not None:
                raise InputError(
                    "These folds come from a list. To set their number, choose a protocol that "
                    "draws them, such as kfold."
                )
            given.n_folds = whole("n_folds", n_folds)
            if given.n_folds > _MOST_FOLDS:
                raise InputError(f"n_folds is {n_folds:,}; the limit is {_MOST_FOLDS:,}.")
            if not protocol.endswith("kfold"):
                given.depart(f"The number of folds is set to {n_folds}.")
        trials = PROTOCOLS[protocol](given)
        return cls(sets, name, url, experiment, protocol, seed, trials, given.departures)

    @cached_property
    def key(self) -> str:
        return digest(self.protocol, self.seed, [trial.key for trial in self.trials])

    @property
    def task(self) -> str:
        return self.trials[0].task

    def trial(self, fold: int) -> Trial:
        if whole("fold", fold, 0) >= len(self.trials):
            raise InputError(
                f"There is no fold {fold}: the protocol {self.protocol} has folds 0 to "
                f"{len(self.trials) - 1}."
            )
        return self.trials[fold]

    def estimator(
        self, name: str, preset: str | None = None, params: Mapping[str, Any] | None = None
    ) -> Method:
        return estimator_for(self.experiment, self.protocol, self.seed, name, preset, params)

    def spelling(self, estimator: Method) -> tuple[str | None, dict[str, Any]]:
        """The preset and the fewest parameters that would give this estimator in a sweep."""
        method, own = type(estimator), estimator.get_params()
        paper = _paper_parameters(self.experiment, self.protocol, method.name)
        changes = {}
        for preset, start in ((None, method()), ("paper", method.paper(**paper))):
            usual = start.get_params() | {"random_state": self.seed}
            changes[preset] = {k: v for k, v in own.items() if repr(v) != repr(usual[k])}
        return min(changes.items(), key=lambda found: len(found[1]))

    def scoring(self, method: Method, preset: str | None) -> str:
        """How pairs are scored unless the user says: by SILD where the paper does."""
        as_published = preset and self.protocol == "ytf" and hasattr(method, "signatures")
        return "sild" if as_published else "own"


def estimator_for(
    experiment: Experiment,
    protocol: str | None,
    seed: int,
    name: str,
    preset: str | None = None,
    params: Mapping[str, Any] | None = None,
) -> Method:
    """`params` over the seed and, with a preset, over the paper's parameters for this data."""
    name, params = name.lower(), dict(params or {})
    paper = _paper_parameters(experiment, protocol, name) if preset else {}
    estimator = build(name, preset, paper | params)
    if hasattr(estimator, "random_state") and params.get("random_state") is None:
        estimator.random_state = seed
    return estimator


def _paper_parameters(experiment: Experiment, protocol: str | None, name: str) -> dict[str, Any]:
    published = PUBLISHED.get(protocol or experiment.protocol or "")
    return ((published.parameters if published else {}) | experiment.paper).get(name, {})


def _open(data: Any) -> tuple[Any, Experiment, str]:
    if isinstance(data, str | os.PathLike):
        store = open_store(data)
        return store.sets, store.experiment, without_secrets(store.url)
    if hasattr(data, "data_vars"):
        from sfdl_dask.data.store.dataset import experiment_of

        return data, experiment_of(data), data.attrs.get("store", "")
    return data, Experiment(), ""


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
