import json
import shutil
from pathlib import Path

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from report_helpers import read, store_of
from scripted_methods import Scripted, people

from sfdl_dask import InputError, evaluate, open_results, summarize, sweep, write_report
from sfdl_dask.evaluation.sweeps.file import read_config
from sfdl_dask.evaluation.sweeps.forecast import forecast
from sfdl_dask.evaluation.sweeps.halving import early_rounds
from sfdl_dask.evaluation.sweeps.plan import Plan

PULLS = [round(0.95 - 0.05 * i, 2) for i in range(20)]  # the last is the best
HALVING = {"select": "inner", "search": "halving", "folds": [0]}


@pytest.fixture(scope="module")
def crowd(tmp_path_factory):
    return store_of(tmp_path_factory.mktemp("crowd") / "crowd.zarr", people([5] * 42, spread=0.5))


@pytest.fixture
def config(scripted, crowd):
    return scripted({"pull": PULLS, "max_iter": 16}, stores=[crowd], **HALVING)


@given(st.integers(1, 10_000), st.booleans())
def test_rounds_grow_dearer_and_end_with_three_points(n_points, iterates):
    rounds = early_rounds([None] * n_points, "auto", iterates)
    kept, costs = [n_points, *(r.kept for r in rounds)], [r.people * r.iterations for r in rounds]
    assert kept[-1] == min(n_points, 3) and kept == sorted(set(kept), reverse=True)
    assert [*costs, 1] == sorted({*costs, 1})


def test_halving_finds_the_grids_accuracy_with_less_work(config, scripted, tmp_path):
    expected = forecast(Plan.of(read_config(config)), tmp_path / "out")["cells"]
    cells, tried = sweep(config, tmp_path / "out"), open_results(tmp_path / "out", "validation")
    assert np.bincount(tried["round"]).tolist() == [0, 20, 4, 3] and cells.done == expected == 28
    assert [int(tried.dropped[tried["round"] == n].sum()) for n in (1, 2, 3)] == [16, 1, 2]
    # The last round goes on from the second, on the same stages.
    assert len(scripted.events("iteration")) == 20 * 1 + 4 * 4 + 3 * 12 + 16
    fitted = [event["sets"] for event in scripted.events("centres")]
    assert [len(own) for own in fitted] == [12 * 3, 42 * 3, 42 * 4]
    tested = set(cells.probe.values.flat)
    assert not tested & {*tried.probe.values.flat, *np.concatenate(fitted)}

    full = sweep(config | {"search": "grid"}, tmp_path / "full")
    assert cells.accuracy.item() == pytest.approx(full.accuracy.item(), abs=0.03)
    assert cells.validation_accuracy.item() == full.validation_accuracy.item()
    markers = [tmp_path / name / "sfdl-results.json" for name in ("out", "full")]
    assert [json.loads(own.read_text())["format_version"] for own in markers] == [2, 1]


def test_a_search_resumes_and_repeats_on_workers(config, scripted, client, tmp_path):
    first = sweep(config, out := tmp_path / "out")
    tried, before = open_results(out, "validation"), len(scripted.events("iteration"))
    assert before == 88 and sweep(config, out).identical(first)
    for key in (*tried.key.values[[3, -1]], *first.key.values):
        (out / f"cells/{key}.json").unlink()
    assert open_results(out).status.item() == "missing"
    assert sweep(config, out).score.equals(first.score)
    assert len(scripted.events("iteration")) == before + 1 + 16 + 16
    assert open_results(out, "validation").dropped.equals(tried.dropped)


def test_the_report_says_which_points_were_dropped_when(config, tmp_path):
    chosen = sweep(config, tmp_path / "out").setting.item()
    for name in ("report.md", "report.html"):
        write_report(tmp_path / "out", tmp_path / name)
        _, *rows = read(tmp_path / name).tables["crowd: Halving of scripted (validation)"]
        assert [sum("dropped" in row[n] for row in rows) for n in (1, 2, 3)] == [16, 1, 2]
        assert [row[0] for row in rows if "dropped" not in "".join(row)] == [chosen]


class Needy:
    def __init__(self, people=0, max_iter=8):
        self.people, self.max_iter = people, max_iter

    def fit(self, sets, labels):
        if len(set(labels)) < self.people:
            raise ValueError("too few people")
        self.model = Scripted().fit(sets)

    def predict(self, sets):
        return self.model.predict(sets) if self.people else np.zeros(len(sets))


def test_a_point_that_fails_for_want_of_people_is_not_dropped_for_it(crowd, tmp_path):
    method = {"name": Needy, "grid": {"people": [0, 40], "max_iter": [8, 16, 24, 32]}}
    config = {"stores": [crowd], "method": [method], **HALVING}
    cells = sweep(config, tmp_path / "out")
    assert (cells.people.item(), cells.failed, cells.missing) == (40, 0, 0)
    sweep(config | {"halve": "iterations"}, tmp_path / "other")
    assert len(set(open_results(tmp_path / "other", "validation").n_train.values)) == 1


@pytest.mark.parametrize("protocol", ["ytf", "subject-kfold"])
def test_other_tasks_halve_their_training_people(config, protocol, tmp_path):
    config["method"][0]["grid"]["pull"] = PULLS[-5:]
    assert sweep(config | {"protocol": protocol, "halve": "people"}, tmp_path / "out").done == 9
    sizes = open_results(tmp_path / "out", "validation").n_train
    assert sizes[0] == 12 * 5 < sizes[-1]


@pytest.mark.parametrize(
    ("changes", "message"),
    [
        ({"select": "none"}, 'Add select = "inner"'),
        ({"search": "halfing"}, "Did you mean 'halving'"),
        (
            {"halve": "iterations", "method": {"name": "msm", "grid": {"n_angles": [1, 2]}}},
            "max_iter",
        ),
    ],
)
def test_what_cannot_be_halved_says_why(config, changes, message, tmp_path):
    with pytest.raises(InputError, match=message):
        sweep(config | changes, tmp_path / "out")


def test_a_saved_search_of_format_2_opens(tmp_path):
    saved = shutil.copytree(Path(__file__).parents[2] / "samples/results-format-2", tmp_path / "s")
    rows = summarize(open_results(saved, "validation"))
    assert [row["round"] for row in rows] == [1] * 4 + [2] * 3
    assert sum(len(row["dropped"]) for row in rows) == 3 and open_results(saved).done == 8


def test_a_tuner_gets_the_sweeps_own_validation_and_no_test_set(config, scripted, crowd, tmp_path):
    model, out = Scripted(pull=0.0, max_iter=16, log=scripted.log), tmp_path / "tuned"
    cell = evaluate(model, crowd, fold=0, role="validation", results=out)
    seen = {*scripted.events("centres")[0]["sets"], *cell.probe.values.flat}
    assert not seen & set(evaluate(model, crowd, fold=0).probe.values.flat)
    assert cell.role == "validation" and open_results(out, "validation").identical(cell)
    assert not open_results(out).sizes["cell"]
    for name in ("report.html", "report.md", "report.csv"):
        write_report(out, tmp_path / name)
    assert "all on validation data" in read(tmp_path / "report.html").text
    config["method"][0]["grid"]["pull"] = [0.0, 0.5]
    sweep(config, tmp_path / "out")
    assert cell.key.item() in open_results(tmp_path / "out", "validation").key
