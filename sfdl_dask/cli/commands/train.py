"""`sfdl train`"""

import math
from dataclasses import replace
from typing import TYPE_CHECKING, Annotated, Any

from typer import Argument, Option

from sfdl_dask.cli import options
from sfdl_dask.cli.commands.evaluate import PairList, Protocol, TrainSubjects
from sfdl_dask.cli.output import note, print_json
from sfdl_dask.cli.running import running
from sfdl_dask.errors import InputError, printable

if TYPE_CHECKING:
    from sfdl_dask.data.sets import Sets

# Unless checkpoints are asked for, iterations quicker than this are not each worth one.
_CHECKPOINT_SECONDS = 3


def train(
    store: Annotated[str, Argument(metavar="STORE", help="A store's path or URL.")],
    model: Annotated[str, Argument(metavar="MODEL", help="Where the model goes.")],
    method: options.Method = options.DEFAULT_METHOD,
    fold: options.Fold = None,
    protocol: Protocol = None,
    pairs: PairList = None,
    train_subjects: TrainSubjects = None,
    far: Annotated[
        float | None,
        Option(metavar="RATE", help="Calibrate thresholds for this false accept rate."),
    ] = None,
    pair_far: Annotated[
        float | None,
        Option(metavar="RATE", help="The rate for `sfdl verify` alone. Default: --far."),
    ] = None,
    seed: options.Seed = 0,
    overwrite: options.Overwrite = False,
    checkpoint: options.Checkpoint = None,
    time_limit: options.TimeLimit = None,
    cluster: options.Cluster = options.THREADS,
    as_json: options.Json = False,
) -> None:
    """Train a model on a store, or on the training sets of one fold."""
    from sfdl_dask.data.store.contents import open_store
    from sfdl_dask.decisions.calibration import check_rates, falls_back_on_stock, set_thresholds
    from sfdl_dask.decisions.pair_lists import check_pairs
    from sfdl_dask.decisions.verify import check_scores_pairs
    from sfdl_dask.evaluation.protocols.design import Design, estimator_for
    from sfdl_dask.evaluation.protocols.verification import Verification
    from sfdl_dask.methods.base import check_savable
    from sfdl_dask.methods.interfaces import ScoresPairs, supports
    from sfdl_dask.methods.persistence import check_destination, describe_model
    from sfdl_dask.runtime.checkpoints import checkpointed_fits, checkpointing, clear_checkpoints
    from sfdl_dask.runtime.storage import check_writable, locate, without_secrets

    given, trial = method.params, None
    if fold is not None:
        design = Design.of(
            store, protocol=protocol, seed=seed, pairs=pairs, train_subjects=train_subjects
        )
        trial = design.trial(fold)
        sets, estimator = trial.train, design.estimator(method.name, method.preset, given)
    elif protocol or pairs or train_subjects:
        raise InputError("--protocol, --pairs and --train-subjects need --fold.")
    else:
        opened = open_store(store)
        sets = opened.sets
        estimator = estimator_for(opened.experiment, None, seed, method.name, method.preset, given)
    check_savable(estimator)
    estimator.plan(sets)  # bad parameters are refused before a cluster starts
    check_destination(model, overwrite=overwrite)
    beside_model = f"{locate(model)}.checkpoint"
    folder, interval = (checkpoint, 0.0) if checkpoint else (beside_model, _CHECKPOINT_SECONDS)
    try:
        check_writable(folder)
    except InputError:
        if checkpoint:
            raise
        note("No checkpoint can be written beside the model. For a long fit, give --checkpoint.")
        interval = math.inf
    if pair_far is not None or isinstance(trial, Verification):
        check_scores_pairs(estimator)
    if pair_far is None and supports(estimator, ScoresPairs):
        pair_far = far
    if not isinstance(trial, Verification):
        check_rates(sets, far=far, pair_far=pair_far, stock=falls_back_on_stock(estimator, sets))
    elif pair_far is not None:
        check_pairs(int((~trial.calibration.same).sum()), pair_far)

    if cluster.is_local and estimator.cost(sets).is_small:
        note("This fit is quicker than starting workers, so it runs on threads.")
        cluster = options.THREADS
    with (
        running(cluster, time_limit),
        checkpointing(folder, interval) as fits,
    ):
        estimator.fit(sets)
        if isinstance(trial, Verification):
            scoring = design.scoring(estimator, method.preset)
            replace(trial, scoring=scoring).calibrate(estimator, pair_far)
        elif far or pair_far:
            set_thresholds(estimator, sets, far=far, pair_far=pair_far, seed=seed)
        _compile_scoring(estimator, sets)
        estimator.save(model, overwrite=overwrite)
    # Whatever lies beside the model was meant to become it, and may show people who are now gone.
    clear_checkpoints(beside_model)
    clear_checkpoints(folder, fits)
    if others := checkpointed_fits(folder):
        note(f"{without_secrets(folder)} still holds checkpoints of {len(others)} other fit(s).")

    if as_json:
        print_json(describe_model(model))
    else:
        print(
            f"{printable(without_secrets(model))}: {estimator.name}, trained on {len(sets):,} sets "
            f"of {len(estimator.classes_):,} subjects, {sets.sizes.sum():,} frames"
        )


def _compile_scoring(model: Any, sets: "Sets") -> None:
    """Score a few frames in this process, so that `identify` finds its kernels compiled."""
    from sfdl_dask.data.views import thinned
    from sfdl_dask.methods.interfaces import Identifies, supports
    from sfdl_dask.runtime.tasks import inline

    probe = thinned(sets.take([int(sets.sizes.argmax())]), 32)
    with inline():
        if supports(model, Identifies):
            model.decision_function(probe)
        else:
            model.match(probe, probe)
