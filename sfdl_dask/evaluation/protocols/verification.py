"""The trial of a verification protocol."""

import time
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from sfdl_dask.data.sets import Sets
from sfdl_dask.decisions.pair_lists import calibrate_on_pairs
from sfdl_dask.decisions.scores import finite
from sfdl_dask.decisions.verify import verify
from sfdl_dask.errors import InputError
from sfdl_dask.evaluation.protocols.metrics import roc_figures
from sfdl_dask.evaluation.protocols.pairs import Pairs, draw_pairs
from sfdl_dask.evaluation.protocols.trials import Outcome, Trial, hold_out_subjects
from sfdl_dask.methods.interfaces import ScoresPairs

_CALIBRATION_PAIRS = 1500  # of each kind, where they are drawn


@dataclass(frozen=True, eq=False)
class Verification(Trial):
    """Decide whether each pair shows one person. Only the calibration pairs set the threshold."""

    calibration_sets: Sets
    calibration: Pairs
    test_sets: Sets
    pairs: Pairs
    scoring: str = "own"

    task = "verification"
    needs = (ScoresPairs,)

    @classmethod
    def of(cls, train: Sets, sets: Sets, calibration: Pairs, pairs: Pairs) -> "Verification":
        """Both lists are positions in `sets`."""
        if calibration.same.all() or not calibration.same.any():
            raise InputError(
                "Outside the test pairs, too few people have two sets to set a threshold."
            )
        if len(np.unique(calibration.groups)) < 2:
            calibration = calibration.dealt(3)
        return cls(train, *calibration.with_sets(sets), *pairs.with_sets(sets))

    @classmethod
    def drawn(
        cls, sets: Sets, free: np.ndarray, pairs: Pairs, rng: np.random.Generator
    ) -> "Verification":
        """Of the sets at positions `free`, a third of the people calibrate and the rest train."""
        held = hold_out_subjects(sets.take(free), rng)
        calibration = draw_pairs(sets, free[held], _CALIBRATION_PAIRS, _CALIBRATION_PAIRS, rng)
        return cls.of(sets.take(free[~held]), sets, calibration, pairs)

    @property
    def only_compares(self) -> bool:
        return self.scoring != "sild"

    def calibrate(self, model: Any, far: float | None = None) -> None:
        """Set the threshold of a model of `train`: at `far`, or else for the best accuracy."""
        pairs, sild = self.calibration, self.scoring == "sild"
        calibrate_on_pairs(
            model, self.calibration_sets, pairs.sets, pairs.same, pairs.groups, far=far, sild=sild
        )

    def test(self, model: Any) -> Outcome:
        started = time.perf_counter()
        self.calibrate(model)
        calibrating = time.perf_counter() - started
        scores, accepted = verify(model, self.test_sets, self.pairs.sets)
        scores, same = finite(scores), self.pairs.same
        metrics = {
            "accuracy": float(np.mean(accepted == same)),
            "threshold": model.calibration_.verification.threshold,
            **roc_figures(same, scores),
        }
        probe, other = self.test_sets.names[self.pairs.sets.T]
        items = {"probe": probe, "other": other, "same": same, "score": scores}
        items["accepted"] = np.asarray(accepted)
        subjects = self.test_sets.subjects.astype(str)
        items["subject"], items["other_subject"] = subjects[self.pairs.sets.T]
        return Outcome(
            metrics, items, calibration_seconds=calibrating, margin=metrics.get("auc", 0)
        )

    def validation(self, rng: np.random.Generator) -> "Verification":
        """Test on one group of the calibration pairs, or on pairs of held-out training people."""
        sets, pairs = self.calibration_sets, self.calibration
        held = pairs.groups == pairs.groups.max()
        people = [sets.subjects[pairs.take(part).members] for part in (held, ~held)]
        if not np.isin(*people).any():
            inner = Verification.of(self.train, sets, pairs.take(~held), pairs.take(held))
            return replace(inner, scoring=self.scoring)
        unseen = hold_out_subjects(self.train, rng)
        among = np.flatnonzero(unseen)
        count = len(draw_pairs(self.train, among, _CALIBRATION_PAIRS, 0, rng))
        if not count:
            raise InputError("Choosing parameters needs more training people with two sets.")
        test_sets, test = draw_pairs(self.train, among, count, count, rng).with_sets(self.train)
        return replace(self, train=self.train.take(~unseen), test_sets=test_sets, pairs=test)
