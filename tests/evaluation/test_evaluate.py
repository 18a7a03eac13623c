import asyncio
import json
from types import SimpleNamespace

import numpy as np
import pytest
from scripted_methods import SCRIPTED, Scripted, events, people
from sklearn.metrics import accuracy_score, roc_auc_score

from sfdl_dask import SFDL, InputError, evaluate, open_results, open_sets, simulate, summarize
from sfdl_dask.baselines import MSM
from sfdl_dask.data.inputs import as_sets
from sfdl_dask.errors import Interrupted
from sfdl_dask.evaluation.protocols.design import Design
from sfdl_dask.evaluation.protocols.verification import Verification
from sfdl_dask.evaluation.results.folder import ResultsFolder
from sfdl_dask.runtime.tasks import inline

SMALL = {"n_atoms": 3, "n_components": 12, "max_iter": 2}


def test_each_stored_split_equals_a_fit_by_hand(clips):
    sets = open_sets(clips)
    cells = evaluate(SFDL.paper(**SMALL), sets)
    assert cells.fold.to_numpy().tolist() == [0, 1, 2]
    for fold, train in enumerate(sets["splits"].to_numpy()):
        model, test = SFDL.paper(**SMALL).fit(sets.isel(set=train)), sets.isel(set=~train)
        cell = cells.isel(cell=fold)
        assert cell.predicted.to_numpy().tolist() == model.predict(test).tolist()
        assert cell.accuracy == accuracy_score(test.subject, model.predict(test))
        assert cell.objective.to_numpy().tolist() == model.history_["objective"]


def test_labels_may_be_numbers_and_sets_a_list():
    arrays, labels = people([3] * 12, spread=0.1).read(), np.repeat(np.arange(12), 3)
    cells = evaluate(Scripted(), arrays, labels, protocol="honda", fold=3)
    assert (cells.accuracy.item(), cells.fold.item(), cells.n_test.item()) == (1, 3, 24)


def test_still_to_video_gives_rank_one_for_each_kind(tmp_path):
    sets, log = people([4] * 12, stills=True, spread=0.6), str(tmp_path / "log")
    cell = evaluate(Scripted(log=log), sets, protocol="cox-s2v").isel(cell=0)
    trained = np.isin(sets.names, events(log, "centres")[0]["sets"])
    model, unseen = Scripted().fit(sets.take(trained)), sets.take(~trained)
    assert not set(unseen.subjects) & set(model.classes_)
    gallery = unseen.take(unseen.scenarios == "still")
    for kind in ("video1", "video2"):
        probes = unseen.take(unseen.scenarios == kind)
        overlap = np.minimum(model.signatures(probes)[:, None], model.signatures(gallery)).sum(2)
        expected = np.mean(gallery.subjects[overlap.argmax(axis=1)] == probes.subjects)
        assert cell.scenario_accuracy.sel(kind=kind) == expected


@pytest.mark.parametrize("scoring", ["own", "sild"])
def test_test_pairs_move_neither_the_model_nor_the_threshold(scoring):
    sets, options = people([4] * 40, spread=0.4), {"protocol": "ytf", "fold": 2, "scoring": scoring}
    tested = np.isin(sets.names, Design.of(sets, protocol="ytf").trial(2).test_sets.names)
    arrays, rng = sets.read(), np.random.default_rng(0)
    changed = [rng.random(a.shape) if test else a for a, test in zip(arrays, tested, strict=True)]
    before, after = (
        evaluate(SFDL.paper(n_atoms=2, max_iter=1), data, sets.subjects, **options).isel(cell=0)
        for data in (arrays, changed)
    )
    assert before.threshold == after.threshold
    np.testing.assert_array_equal(before.objective, after.objective)
    assert before.auc > 0.7 and before.auc != after.auc
    assert before.auc == pytest.approx(roc_auc_score(before.same, before.score))
    assert before.accuracy == accuracy_score(before.same, before.score > before.threshold)


def test_errors_are_raised_and_nan_never_becomes_an_accuracy(monkeypatch, tmp_path):
    sets = people([3] * 3)
    with pytest.raises(InputError, match="pull must be"):
        evaluate(Scripted(pull=-1), sets)
    with pytest.raises(ZeroDivisionError):
        evaluate(Scripted(trouble="raise", log=str(tmp_path / "log")), sets)
    monkeypatch.setattr(Scripted, "decision_function", lambda _, p: np.full((len(p), 3), np.nan))
    with pytest.raises(FloatingPointError):
        evaluate(Scripted(), sets)


def test_command_line(sfdl, clips, tmp_path):
    settings = [f"--set={name}={value}" for name, value in SMALL.items()]
    command = ["evaluate", clips, "--preset", "paper", *settings, "--results", tmp_path / "out"]
    row = json.loads(sfdl(*command, "--json").out)
    assert row["folds"] == evaluate(SFDL.paper(**SMALL), clips).accuracy.to_numpy().tolist()
    assert row["mean"] == pytest.approx(np.mean(row["folds"])) == row["cmc"][0]
    assert row["standard_error"] == pytest.approx(np.std(row["folds"], ddof=1) / np.sqrt(3))
    again = sfdl(*command)
    assert f"{100 * row['mean']:.2f} ±" in again.out and "The clips are simulated." in again.out
    assert "already done" in again.err
    refused = sfdl("evaluate", clips, "--fold", 3)
    assert refused.status == 2 and "folds 0 to 2" in refused.err


def test_folds_from_separate_jobs_make_one_row(clips, tmp_path):
    for fold in (2, 0):
        evaluate(Scripted(), clips, fold=fold, results=tmp_path)
    cells = open_results(tmp_path)
    assert sorted(cells.fold.to_numpy()) == [0, 2] and set(cells.row.to_numpy()) == {0}


def test_python_and_the_command_line_name_a_configuration_alike(sfdl, clips, tmp_path):
    for estimator in (MSM(), MSM.paper(n_angles=2)):
        evaluate(estimator, clips, fold=0, results=tmp_path)
    options = ["--method", "MSM", "--preset", "paper", "--set", "n_angles=2", "--fold", 1]
    assert sfdl("evaluate", clips, *options, "--results", tmp_path).status == 0
    rows = summarize(open_results(tmp_path))
    assert [(r["preset"], r["setting"], r["fold_numbers"], r["exploratory"]) for r in rows] == [
        ("", "", [0], False),
        ("paper", "n_angles=2", [0, 1], False),
    ]


def test_a_notebooks_event_loop_and_client_change_nothing(clips, request):
    async def cell():
        return evaluate(MSM(), open_sets(clips))

    alone = evaluate(MSM(), clips)
    request.getfixturevalue("client")
    assert asyncio.run(cell()).score.equals(alone.score)


def test_a_stores_own_protocol_parameters_and_departures(tmp_path):
    sets = simulate(tmp_path / "s.zarr", subjects=3, clips=9, frames=2, size=(8, 8))
    sets.attrs |= {"protocol": "ytc", "paper": {"sfdl": {"n_atoms": 7}}, "departures": ["A crop."]}
    design = Design.of(sets, seed=4)
    assert (design.protocol, design.departures, len(design.trials)) == ("ytc", ["A crop."], 5)
    assert design.estimator("sfdl", "paper").n_atoms == 7
    assert design.estimator("sfdl", "paper", {"n_atoms": 2}).n_atoms == 2
    assert design.estimator("sfdl").get_params() == SFDL(random_state=4).get_params()
    assert Design.of(as_sets(sets), protocol="mobo").estimator("sfdl", "paper").n_atoms == 25


@pytest.mark.parametrize("shared_folder", [False, True])
def test_an_interrupted_command_continues_and_then_tidies_up(
    sfdl, scripted, clips, tmp_path, monkeypatch, shared_folder
):
    (here := tmp_path / "here").mkdir()
    (here / "notes.txt").write_text("")
    command = ["evaluate", clips, "--method", SCRIPTED["name"], "--set", f"log={scripted.log}"]
    command += ["--checkpoint", here] * shared_folder
    monkeypatch.chdir(tmp_path if shared_folder else here)
    saving = ResultsFolder.save_cell

    def save_one(folder, record):
        if not any(here.glob("*/cells/*")):
            saving(folder, record)
        raise Interrupted

    with monkeypatch.context() as patch, inline():  # or a second thread saves its fold later
        patch.setattr(ResultsFolder, "save_cell", save_one)
        assert sfdl(*command).status == 75
    assert sfdl(*command, "--time-limit", "soon").status == 2  # a typing error loses no fold
    resumed = sfdl(*command)
    assert resumed.status == 0 and "1/3 already done" in resumed.err
    assert [path.name for path in here.iterdir()] == ["notes.txt"]


def test_setting_a_threshold_counts_as_training_time(monkeypatch):
    now, calibrate = [0.0], Verification.calibrate

    def slowly(*args):
        now[0] += 100
        return calibrate(*args)

    monkeypatch.setattr(Verification, "calibrate", slowly)
    for module in ("sweeps.attempts", "protocols.verification"):
        clock = SimpleNamespace(perf_counter=lambda: now[0])
        monkeypatch.setattr(f"sfdl_dask.evaluation.{module}.time", clock)
    cell = evaluate(Scripted(), people([3] * 12), protocol="ytf", fold=0)
    assert (cell.train_seconds.item(), cell.test_seconds.item()) == (100, 0)


def test_a_parameter_that_results_cannot_hold_is_named(sfdl, clips):
    refused = sfdl("evaluate", clips, "--set", "n_atoms=2020-01-01")
    assert refused.status == 2 and "n_atoms must be" in refused.err


def test_pairs_get_the_whole_fit_s_scores_without_its_training():
    sets, model = people([4] * 40, spread=0.4), SFDL(2, 3, whitening=10)
    cell = evaluate(model, sets, protocol="ytf", fold=2).isel(cell=0)
    trial = Design.of(sets, protocol="ytf").trial(2)
    scores = model.fit(trial.train).score_pairs(trial.test_sets, trial.pairs.sets)
    np.testing.assert_array_equal(cell.score, scores)
    assert model.n_iter_ and "objective" not in cell
