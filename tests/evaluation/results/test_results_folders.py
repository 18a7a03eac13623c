"""Results folders that outlive a change of method, or that somebody has edited."""

import json
import shutil
from pathlib import Path

import pytest
import scripted_methods
from scripted_methods import Scripted

from sfdl_dask import InputError, evaluate, open_results, summarize, sweep, to_csv
from sfdl_dask.methods.stages import Stage
from sfdl_dask.report.comparisons import read_comparisons

RELEASED = Path(__file__).parents[2] / "samples/results-format-1"


@pytest.fixture(params=["default", "version"])
def upgrade(request, monkeypatch):
    """Calling it changes what `Scripted()` does, as a new release could."""

    def plan(self, sets, released=Scripted.stages):
        (state,) = released(self, sets).inputs
        return Stage("model", scripted_methods._model, state, log="", trouble="", version=2)

    if request.param == "version":
        return lambda: monkeypatch.setattr(Scripted, "stages", plan)
    return lambda: monkeypatch.setattr(Scripted.__init__, "__defaults__", (0.5, 1, "", 0.01, ""))


def folds_by_method(folder):
    rows = summarize(open_results(folder))
    assert not any(row["exploratory"] for row in rows)
    return [(row["method"], row["fold_numbers"]) for row in rows]


def test_folds_from_before_a_method_changed_never_join_later_ones(
    scripted, clips, tmp_path, upgrade
):
    def run(name, fold):
        sweep({"stores": clips, "folds": [fold], "method": name}, tmp_path / "out")

    for name in (scripted_methods.SCRIPTED, {"name": "msm"}):
        run(name, 1)
    for plan in tmp_path.glob("out/plans/*"):  # as the first release wrote them
        record = json.loads(plan.read_text())
        del record["groups"][0]["other_folds"]
        plan.write_text(json.dumps(record))
    upgrade()
    for name in (scripted_methods.SCRIPTED, {"name": "msm"}):
        run(name, 2)
    assert folds_by_method(tmp_path / "out") == [("msm", [1, 2]), ("scripted", [2])]


def test_a_changed_method_is_computed_again_and_replaces_its_row(clips, tmp_path, upgrade):
    old = evaluate(Scripted(), clips, results=tmp_path)
    upgrade()
    new = evaluate(Scripted(), clips, results=tmp_path)
    assert not set(old.key.values) & set(new.key.values)
    assert open_results(tmp_path).identical(new) and len(list(tmp_path.glob("cells/*"))) == 6


def test_a_report_keeps_two_versions_from_two_folders_apart(clips, tmp_path, upgrade):
    evaluate(Scripted(), clips, fold=0, results=tmp_path / "old")
    upgrade()
    evaluate(Scripted(), clips, fold=1, results=tmp_path / "new")
    (comparison,) = read_comparisons([tmp_path / "old", tmp_path / "new"])
    assert {row.name: list(row.folds) for row in comparison.estimates} == {
        "scripted": [0],
        f"scripted ({tmp_path / 'new'})": [1],
    }


class Contrary(Scripted):
    def decision_function(self, probes):
        return -super().decision_function(probes)


def test_a_subclass_gets_none_of_its_parents_cells(clips, tmp_path):
    parent, own = (evaluate(kind(), clips, results=tmp_path) for kind in (Scripted, Contrary))
    assert own.accuracy.mean() < parent.accuracy.mean()
    assert folds_by_method(tmp_path) == [("scripted", [0, 1, 2]), ("Contrary", [0, 1, 2])]


def test_a_sweep_without_a_random_state_takes_its_seed_and_resumes(clips, tmp_path):
    method = {"name": "cdl", "set": {"random_state": "none"}}
    config = {"stores": clips, "seed": 7, "folds": [0], "method": method}
    first = sweep(config, tmp_path)
    assert first.random_state.item() == 7 and sweep(config, tmp_path).identical(first)


@pytest.fixture
def released(tmp_path):
    return shutil.copytree(RELEASED, tmp_path / "results")


@pytest.mark.parametrize(
    "content", ["[]", "{}", "null", '{"format_version": "2"}', '{"started": "", "groups": [{}]}']
)
def test_an_edited_file_is_named_or_counts_as_missing(released, sfdl, content):
    next(released.glob("cells/*")).write_text(content)
    assert (open_results(released).done, open_results(released).missing) == (5, 1)
    for path in (next(released.glob("plans/*")), released / "sfdl-results.json"):
        path.write_text(content)
        refused = sfdl("info", released)
        assert refused.status == 2 and f"{path.name} is damaged" in refused.err


def test_what_a_desktop_or_a_power_cut_leaves_does_no_harm(released):
    for name in ("Thumbs.db", "plans/Thumbs.db", "plans/._a.json", "sfdl-results.json"):
        (released / name).write_bytes(b"")
    assert open_results(released).identical(open_results(RELEASED))


def test_a_later_format_is_refused(released):
    (released / "sfdl-results.json").write_text('{"format_version": 3}')
    with pytest.raises(InputError, match="Upgrade"):
        open_results(released)


@pytest.mark.parametrize("call", [summarize, lambda cells: to_csv(cells, "memory://cells.csv")])
def test_what_is_not_a_dataset_of_cells_is_refused(call):
    for given in (RELEASED, open_results(RELEASED).isel(cell=0)):
        with pytest.raises(InputError, match="open_results"):
            call(given)
