"""Sets in which ingest found no face. No method can name them, so they count as wrong answers."""

from collections import defaultdict
from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from sfdl_dask.data.sets import STILL, Sets
from sfdl_dask.evaluation.protocols.trials import Identification, Matching, Outcome, Trial

_RATES = ("accuracy", "detection_and_identification_rate")


def with_faceless(
    trials: list[Trial], sets: Sets, faceless: Sequence[Sequence[str]]
) -> list[Trial]:
    """Give each trial those it would have tested, of these names, subjects and scenarios.

    In a gallery's trial, they are the enrolled people's footage. Otherwise each is tested whenever
    a stored set of its subject is or, if there is none, whenever some other stored set is.
    """
    names = defaultdict(list)
    for name, subject in zip(sets.names.tolist(), sets.subjects.astype(str).tolist(), strict=True):
        names[subject].append(name)
    lost = [tuple(entry) for entry in faceless if entry[1]]
    choices = (names.get(subject, sets.names) for _, subject, _ in lost)
    peers = [own[i % len(own)] for i, own in enumerate(choices)]

    def tested(trial: Trial) -> list[tuple[str, ...]]:
        if isinstance(trial, Matching):
            enrolled = set(trial.gallery.subjects.astype(str).tolist())
            return [entry for entry in lost if entry[1] in enrolled and entry[2] != STILL]
        probes = set(trial.probes.names.tolist()) if isinstance(trial, Identification) else ()
        return [entry for entry, peer in zip(lost, peers, strict=True) if peer in probes]

    return [replace(trial, faceless=tuple(tested(trial))) for trial in trials] if lost else trials


def counting(faceless: Sequence[Sequence[str]], outcome: Outcome) -> Outcome:
    """The outcome with these probes too. They rank after every candidate, and have no answer."""
    if not faceless:
        return outcome
    added = dict(zip(("probe", "subject", "scenario"), zip(*faceless, strict=True), strict=True))
    alike = {"predicted": "", "score": np.nan, "rank": outcome.n_candidates + 1, "accepted": False}
    items = {
        name: np.append(values, np.array(added.get(name) or [alike[name]] * len(faceless)))
        for name, values in outcome.items.items()
    }
    share = 1 - len(faceless) / np.count_nonzero(items["rank"])
    rates = {name: outcome.metrics[name] * share for name in _RATES if name in outcome.metrics}
    return outcome._replace(metrics=outcome.metrics | rates, items=items)
