import csv
import json
import shutil
from pathlib import Path
from uuid import uuid4

import numpy as np
import pytest
from scripted_methods import SCRIPTED, Scripted

from sfdl_dask import SDA, SFDL, InputError, evaluate, open_results, open_sets, simulate, sweep
from sfdl_dask.evaluation.results.folder import ResultsFolder
from sfdl_dask.evaluation.results.summary import summarize
from sfdl_dask.evaluation.results.usage import describe_results
from sfdl_dask.evaluation.sweeps.file import read_config
from sfdl_dask.evaluation.sweeps.forecast import forecast
from sfdl_dask.evaluation.sweeps.placement import Capacity, should_spread
from sfdl_dask.evaluation.sweeps.plan import Plan
from sfdl_dask.methods.features.extraction import Features
from sfdl_dask.runtime.resources import Cost
from sfdl_dask.runtime.tasks import inline

SMALL = {"n_atoms": 3, "n_components": 12, "tol": 0}


def values(variable):
    return variable.to_numpy().tolist()


@pytest.mark.parametrize("on_cluster", [False, True])
@pytest.mark.parametrize("spread", [False, True])
def test_each_cell_equals_the_same_fit_alone(
    clips, tmp_path, request, monkeypatch, on_cluster, spread
):
    grid = {"code_sparsity": [0.02, 0.1], "max_iter": [3, 1]}
    method = {"name": "sfdl", "preset": "paper", "set": SMALL, "grid": grid}
    sets = open_sets(clips)
    train = sets["splits"][1].to_numpy()
    alone = [
        SFDL.paper(**SMALL, code_sparsity=eta, max_iter=n).fit(sets.isel(set=train))
        for eta in grid["code_sparsity"]
        for n in grid["max_iter"]
    ]
    scores = [model.decision_function(sets.isel(set=~train)).max(axis=1) for model in alone]
    if on_cluster:
        request.getfixturevalue("client")
    monkeypatch.setattr(
        "sfdl_dask.evaluation.sweeps.placement.should_spread",
        lambda costs, _: [spread] * len(costs),
    )
    cells = sweep({"stores": [clips], "folds": [1], "method": [method]}, tmp_path)
    np.testing.assert_array_equal(cells.score, scores)
    for objective, model in zip(cells.objective, alone, strict=True):
        assert values(objective.dropna("iteration")) == model.history_["objective"]
    assert not list(tmp_path.glob("checkpoints/*"))


@pytest.mark.parametrize("seconds", [0.01, 1000])
def test_points_share_stages_and_one_run_serves_every_max_iter(scripted, tmp_path, seconds):
    grid = {"pull": [0, 0.1], "max_iter": [5, 2, 3], "seconds": seconds}
    cells = sweep(scripted(grid), tmp_path / "out")
    assert values(cells.status) == ["done"] * 18
    assert len(scripted.events("centres")) == 3
    assert len(scripted.events("iteration")) == 3 * 2 * 5


def test_a_shorter_run_is_saved_before_the_longer_one_goes_on(scripted, tmp_path, monkeypatch):
    seen = []
    monkeypatch.setattr(
        ResultsFolder, "save_cell", lambda *_: seen.append(len(scripted.events("iteration")))
    )
    other = {**SCRIPTED, "label": "other"}  # a fit alone would not run in tasks
    config = scripted({"max_iter": [30, 10, 20]}, folds=[0])
    sweep({**config, "method": [*config["method"], other]}, tmp_path / "out")
    assert {10, 20, 30} <= set(seen)


def test_only_missing_cells_are_computed(scripted, tmp_path):
    out = tmp_path / "out"
    first = sweep(scripted({"pull": [0, 0.1]}), out)
    assert sweep(scripted({"pull": [0, 0.1]}), out).identical(first)
    assert len(scripted.events("iteration")) == 6
    wider = sweep(scripted({"pull": [0, 0.1, 0.2]}), out)
    assert len(scripted.events("iteration")) == 9
    assert values(wider.finished)[:6] == values(first.finished)
    assert open_results(out).identical(wider)

    lost, cut = (out / "cells" / f"{key}.json" for key in values(wider.key)[:2])
    lost.unlink()
    cut.write_text(cut.read_text()[:40])
    assert describe_results(out).items() >= {"done": 7, "failed": 0, "missing": 2}.items()
    assert values(sweep(scripted({"pull": [0, 0.1, 0.2]}), out).accuracy) == values(wider.accuracy)
    assert len(scripted.events("iteration")) == 11 and describe_results(out)["done"] == 9


def test_changed_data_is_never_answered_from_old_cells(scripted, tmp_path):
    store, out, size = tmp_path / "s.zarr", tmp_path / "out", {"subjects": 3, "frames": 4}
    simulate(store, **size)
    old = sweep(scripted({"pull": [0, 0.1]}, stores=[store]), out)
    simulate(store, **size, seed=1, overwrite=True)
    new = sweep(scripted({"pull": [0]}, stores=[store]), out)
    assert not set(values(old.key)) & set(values(new.key))
    assert values(open_results(out).key) == values(new.key)

    shutil.copytree(store, tmp_path / "moved.zarr")
    moved = sweep(scripted({"pull": [0]}, stores=[tmp_path / "moved.zarr"]), out)
    assert values(moved.finished) == values(new.finished)


def test_failures_are_recorded_and_tried_again(scripted, sfdl, clips, tmp_path):
    file, out = tmp_path / "grid.toml", tmp_path / "out"
    file.write_text(f"""stores = ['{clips}']
        [[method]]
        name = "scripted_methods:Scripted"
        grid = {{ trouble = ["", "raise"], pull = [0, -1], log = '{scripted.log}' }}""")
    ran = sfdl("sweep", file, out, "--json")
    assert ran.status == 1 and "ZeroDivisionError: as scripted" in ran.err
    assert [row["failed"] for row in json.loads(ran.out)] == [0, 3, 3, 3]
    assert "pull must be at least 0" in values(open_results(out).error)[3]

    with Path(scripted.log).open("a") as log:
        log.write('{"kind": "mended"}\n')
    file.write_text(file.read_text().replace("[0, -1]", "[0]"))
    assert sfdl("sweep", file, out).status == 0
    assert values(open_results(out).status) == ["done"] * 6


def test_a_sweep_whose_cells_all_fail_says_so_instead_of_reporting(scripted, sfdl, clips, tmp_path):
    file = tmp_path / "grid.toml"
    file.write_text(f"""stores = ['{clips}']
        [[method]]
        name = "scripted_methods:Scripted"
        set = {{ trouble = "raise", log = '{scripted.log}' }}""")
    ran = sfdl("sweep", file, tmp_path / "out", "--report", tmp_path / "report.md")
    assert ran.status == 1 and "3 cells: ZeroDivisionError" in ran.err


def test_a_full_disk_ends_the_sweep_and_fails_no_cell(scripted, tmp_path):
    with pytest.raises(OSError, match="No space"):
        sweep(scripted({"trouble": ["disk"]}), tmp_path / "out")
    assert values(open_results(tmp_path / "out").status) == ["missing"] * 3


def test_inner_selection_tests_only_what_validation_chose(scripted, tmp_path):
    out = tmp_path / "out"
    cells = sweep(scripted({"pull": [1, 0, 0.99]}, select="inner"), out)
    inner = open_results(out, role="validation")
    assert inner.sizes["cell"] == 9 and len(list(out.glob("cells/*"))) == 9 + 3
    for fold in range(3):
        tried, cell = inner.isel(cell=inner.fold == fold), cells.isel(cell=fold)
        assert cell.validation_accuracy == tried.accuracy.max() > tried.accuracy[0]
        assert cell.pull == tried.pull[int(tried.accuracy.argmax("cell"))]
    (row,) = summarize(cells)
    assert row["selected"] and not row["exploratory"] and row["done"] == 3


def test_selection_on_data_with_one_training_video_a_person(scripted, tmp_path):
    config = scripted({"pull": [1, 0]}, select="inner", protocol="honda", folds=[4])
    assert values(sweep(config, tmp_path / "out").pull) == [0]


def test_several_points_on_test_are_exploratory_but_conditions_are_not(scripted, tmp_path):
    assert all(values(sweep(scripted({"pull": [0, 0.1]}), tmp_path / "a").exploratory))
    config = scripted({}, noise=["none", "nte"], max_frames=[3, "all"], folds=[0])
    rows = summarize(sweep(config, tmp_path / "b"))
    assert [(row["noise"], row["max_frames"], row["exploratory"]) for row in rows] == [
        (noise, frames, False) for noise in ("none", "nte") for frames in (3, None)
    ]
    assert len(scripted.events("centres")) == 3 + 2  # noisy test sets need no fit of their own


def test_results_on_an_fsspec_url_hold_no_credentials(scripted):
    place = f"memory://user:hunter2@{uuid4().hex}"
    url, store = f"{place}/out[1]", f"{place}/clips.zarr"
    simulate(store, subjects=3, frames=2, size=(8, 8))
    cells = sweep(scripted({"pull": [0, 0.1]}, stores=[store]), url)
    assert open_results(url).identical(cells)
    saved = json.dumps(ResultsFolder(url).plans())
    assert "clips.zarr" in saved and "hunter2" not in saved
    with pytest.raises(InputError) as refusal:
        open_results(f"{url}/elsewhere")
    assert "hunter2" not in str(refusal.value)


def test_a_folder_that_is_not_ours_is_left_alone(scripted, tmp_path):
    (tmp_path / "thesis.tex").write_text("")
    with pytest.raises(InputError, match="other files"):
        sweep(scripted({}), tmp_path)
    assert [path.name for path in tmp_path.iterdir()] == ["thesis.tex"]


def test_dry_run_counts_the_work_and_touches_nothing(sfdl, clips, tmp_path, monkeypatch):
    monkeypatch.setattr("sfdl_dask.data.sets.Sets.read", None)
    file = tmp_path / "grid.toml"
    file.write_text("""[[method]]
        name = "sfdl"
        preset = "paper"
        grid = { graph_weight = [0.5, 1], max_iter = [1, 2] }""")
    command = "sweep", file, tmp_path / "out", "--store", clips, "--dry-run"
    work = json.loads(sfdl(*command, "--scheduler", "unused", "--json").out)
    assert (work["cells"], work["done"], work["fits"]) == (12, 0, 6)
    assert {"name": "graph", "runs": 3, "uses": 12} in work["stages"]
    assert min(work["core_hours"], work["peak_memory_bytes"], work["results_bytes"]) > 0
    assert "core-hours" in sfdl(*command).out and not (tmp_path / "out").exists()


def test_csv_has_every_cell_and_no_formula(scripted, sfdl, clips, tmp_path):
    file = tmp_path / "grid.toml"
    file.write_text(
        f"stores = '{clips}'\n[[method]]\nname = 'scripted_methods:Scripted'\nlabel = '=1+1'"
    )
    assert sfdl("sweep", file, tmp_path / "out", "--csv", tmp_path / "cells.csv").status == 0
    lines = list(csv.DictReader((tmp_path / "cells.csv").read_text("utf-8-sig").splitlines()))
    cells = open_results(tmp_path / "out")
    assert [float(line["accuracy"]) for line in lines] == values(cells.accuracy)
    assert {line["method"] for line in lines} == {"'=1+1"}
    assert sfdl("sweep", file, tmp_path / "out", "--csv", tmp_path / "cells.csv").status == 0

    twice = "--csv", tmp_path / "both.csv", "--report", tmp_path / "both.csv"
    assert sfdl("sweep", file, tmp_path / "unused", *twice).status == 2
    (pairs := tmp_path / "pairs.csv").write_text("first,second\n")
    for other in (pairs, tmp_path):
        assert sfdl("sweep", file, tmp_path / "unused", "--csv", other).status == 2
    assert pairs.read_text() == "first,second\n" and not (tmp_path / "unused").exists()


def test_parameters_are_coordinates(scripted, clips, tmp_path):
    cells = sweep(scripted({"pull": [0, 0.9]}), tmp_path / "out")
    means = cells.accuracy.groupby("pull").mean()
    assert means.sel(pull=0.9) == evaluate(Scripted(pull=0.9), clips).accuracy.mean()
    assert [row["mean"] for row in summarize(cells.isel(cell=cells.pull == 0))] == [means[0]]


@pytest.mark.parametrize(
    ("costs", "cores", "expected"),
    [
        ([Cost(2, 0)] * 10, 2, [False] * 10),
        ([Cost(2, 0)] * 10, 64, [True] * 10),
        ([Cost(0.1, 0)] * 10, 64, [False] * 10),
        ([Cost(2, 0), Cost(2, 0), Cost(50, 0)], 2, [False, False, True]),
        ([Cost(2, 0), Cost(2, 0), Cost(2, 3e9)], 2, [False, False, True]),
        ([Cost(600, 0)] * 1000, 64, [False] * 1000),
    ],
)
def test_fits_spread_when_cores_would_idle_or_memory_run_out(costs, cores, expected):
    assert should_spread(costs, Capacity(cores, 4e9)) == expected


def test_one_folder_holds_every_kind_of_task(scripted, clips, tmp_path):
    out, protocols = tmp_path / "out", ("honda", "ytf", "cox-s2v")
    apart = [summarize(sweep(scripted({}, protocol=name), out))[0] for name in protocols]
    assert [row["task"] for row in apart] == ["identification", "verification", "matching"]
    assert summarize(open_results(out)) == apart


def test_sda_points_share_their_moments_and_equal_fits_alone(tmp_path):
    store, small = tmp_path / "s.zarr", {"descriptor": "pixels", "frame_size": None}
    sets = simulate(store, subjects=12, clips=2, frames=4, size=(10, 10), stills=True, splits=1)
    method = {"name": "sda", "set": small, "grid": {"n_components": [3, 8]}}
    config = {"stores": [store], "method": [method]}
    work = forecast(Plan.of(read_config(config)), tmp_path / "out")
    assert {"name": "moments", "runs": 1, "uses": 2} in work["stages"]
    train, still = sets["splits"][0].to_numpy(), (sets.scenario == "still").to_numpy()
    for k, scores in zip((3, 8), sweep(config, tmp_path / "out").score, strict=True):
        model = SDA(**small, n_components=k).fit(sets.isel(set=train))
        alone = model.match(sets.isel(set=~train & still), sets.isel(set=~train & ~still))
        np.testing.assert_array_equal(scores, alone.max(axis=1))


def test_a_fold_describes_its_test_sets_once_for_all_points(clips, tmp_path, monkeypatch):
    described, describe = [], Features.describe
    monkeypatch.setattr(
        Features, "describe", lambda *a: described.append(len(a[1])) or describe(*a)
    )
    method = {"name": "sfdl", "preset": "paper", "set": {**SMALL, "max_iter": 0}}
    method["grid"] = {"n_same_neighbors": [1, 2, 3, 4]}
    with inline():
        sweep({"stores": [clips], "folds": [0], "method": [method]}, tmp_path)
    assert [n for n in sorted(described) if n > 1] == sorted(values(open_sets(clips).set_size))


def test_open_set_rows_stand_apart_and_strangers_reach_no_fit(scripted, sfdl, clips, tmp_path):
    out = tmp_path / "out"
    sweep(scripted({"pull": [0, 0.5]}, far=0.2, select="inner", folds=[0]), out)
    cell = open_results(out).isel(cell=0)
    strangers = set(values(cell.subject[cell["rank"] == 0]))
    fitted = {name.split("/")[0] for event in scripted.events("centres") for name in event["sets"]}
    assert len(strangers) == 2 and len(fitted) == 6 and not strangers & fitted

    assert sfdl("evaluate", clips, "--method", SCRIPTED["name"], "--results", out).status == 0
    opened, closed = summarize(open_results(out))
    assert (opened["task"], opened["far"], closed["far"]) == ("open-set identification", 0.2, None)
    assert opened["mean"] <= opened["cmc"][0] == np.mean(cell["rank"][cell["rank"] > 0] == 1)
    assert (
        "false_accept_rate"
        in sfdl("evaluate", clips, "--method", SCRIPTED["name"], "--far", 0.2).out
    )
