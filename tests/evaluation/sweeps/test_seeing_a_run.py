import json

import numpy as np
import pytest
from distributed import get_task_stream
from report_helpers import read
from scripted_methods import SCRIPTED, Scripted, people

from sfdl_dask import InputError, evaluate, open_results, summarize, sweep, write_report
from sfdl_dask.runtime.resources import Cost


@pytest.mark.parametrize(("seconds", "name"), [(0.01, "iterate"), (1000, "means")])
def test_tasks_name_their_store_fold_and_point(scripted, client, tmp_path, seconds, name):
    pulls = [0.1, 0.2] if name == "iterate" else [0.1]
    with get_task_stream() as stream:
        sweep(scripted({"pull": pulls, "seconds": seconds}, folds=[1]), tmp_path / "out")
    keys = [run["key"] for run in stream.data if run["key"].startswith(f"{name}-")]
    assert len(keys) == len(pulls) and all("(clips, fold 1, scripted, " in key for key in keys)
    assert any("pull=0.1" in key for key in keys)


class Hungry(Scripted):
    def decision_function(self, probes):
        self.held = np.ones(2**25)  # 256 MiB
        return super().decision_function(probes)


def test_info_shows_time_and_memory_by_stage_and_the_slowest_cells(clips, sfdl, tmp_path):
    method = {"name": Hungry, "grid": {"pull": [0, 0.1]}}
    cells = sweep({"stores": [clips], "folds": [0], "method": [method]}, tmp_path)
    facts = json.loads(sfdl("info", tmp_path, "--json").out)
    stages = {stage["stage"]: stage for stage in facts["stages"]}
    runs = {name: stage["runs"] for name, stage in stages.items()}
    assert runs == {"centres": 1, "iterate": 2, "model": 2, "test": 2}
    assert stages["test"]["seconds"] == pytest.approx(cells.test_seconds.sum().item())
    assert stages["test"]["peak_memory_bytes"] > stages["centres"]["peak_memory_bytes"] + 2**27
    seconds = sorted((cells.train_seconds + cells.test_seconds).values, reverse=True)
    assert [cell["seconds"] for cell in facts["slowest_cells"]] == seconds
    shown = sfdl("info", tmp_path).out
    assert "peak memory" in shown and "pull=0.1" in shown.partition("Slowest cells")[2]


@pytest.mark.slow
def test_a_profile_is_written_and_replaces_only_a_profile(clips, sfdl, tmp_path):
    pytest.importorskip("bokeh")
    command = "evaluate", clips, "--method", "msm", "--results", tmp_path / "out", "--profile"
    (other := tmp_path / "report.html").write_text("mine")
    assert sfdl(*command, other).status == 2 and other.read_text() == "mine"
    assert sfdl(*command, tmp_path / "profile.html").status == 0
    assert "clips, fold 2" in (tmp_path / "profile.html").read_text()


def test_a_fit_that_later_workers_could_hold_stays_missing(scripted, client, tmp_path, monkeypatch):
    monkeypatch.setattr("sfdl_dask.runtime.cluster.growth.PATIENCE", 0)
    monkeypatch.setattr(Scripted, "cost", lambda self, _: Cost(0.01, 4e10 * bool(self.pull)))
    monkeypatch.setattr("sfdl_dask.runtime.cluster.growth._demand", lambda *_: [])
    monkeypatch.setattr(Cost, "peak", lambda self, workers: 1e4 * self.memory / workers)
    with pytest.raises(InputError, match="Add workers"):
        sweep(scripted({"pull": [0, 0.5]}, folds=[0]), tmp_path / "out")
    assert open_results(tmp_path / "out").status.values.tolist() == ["done", "missing"]


def test_a_fits_warning_reaches_the_results(clips, client):
    class Warns(Scripted):
        def adopt(self, fitted, sets):
            self.warnings_ = ("W has collapsed.",)
            return super().adopt(fitted, sets)

    assert summarize(evaluate(Warns(), clips))[0]["warnings"] == ["W has collapsed."]


def test_tables_name_unequal_descriptors_and_agree_on_the_spread(clips, sfdl, tmp_path):
    (file := tmp_path / "sweep.toml").write_text(f"""stores = ['{clips}']
        method = [{{ name = "msm" }}, {{ name = "cosine", set.descriptor = "lpq" }}]""")
    out, (row, _) = tmp_path / "out", summarize(sweep(file, tmp_path / "out"))
    shown, spread = sfdl("sweep", file, out).out, f"{100 * np.std(row['folds'], ddof=1):.2f}"
    assert "lpq" in shown and "pixels" in shown and f"± {spread}" in shown and row["std"]
    for name in ("a.md", "a.html", "a.tex"):
        write_report(out, tmp_path / name)
    assert rf"$\pm$ {spread}" in (tmp_path / "a.tex").read_text()
    for document in map(read, (tmp_path / "a.md", tmp_path / "a.html")):
        assert f"± {spread}" in document.text
        for table in ("clips: Ranking", "clips: Time"):
            named = zip(*(document.column(table, c) for c in ("Method", "Descriptor")), strict=True)
            assert {m.split()[0]: d for m, d in named} == {"msm": "pixels", "cosine": "lpq"}

    file.write_text(file.read_text().replace("lpq", "pixels"))
    assert "descriptor " not in sfdl("sweep", file, out, "--report", tmp_path / "a.md").out
    assert "Descriptor" not in (tmp_path / "a.md").read_text()


def test_each_store_has_its_protocol_and_each_seed_its_rows(clips, tmp_path):
    stores = [clips, {"path": clips, "protocol": "per-person", "train_sets": 3, "n_folds": 2}]
    config = {
        "stores": stores,
        "protocol": "honda",
        "n_folds": 1,
        "seed": [4, 5],
        "method": SCRIPTED,
    }
    cells = sweep(config, tmp_path)
    assert [(row["protocol"], row["seed"], row["done"]) for row in summarize(cells)] == [
        ("honda", 4, 1), ("honda", 5, 1), ("3 per person", 4, 2), ("3 per person", 5, 2),
    ]  # fmt: skip
    alone = evaluate(Scripted(), clips, train_sets=3, n_folds=2, seed=5)
    assert alone.key.values.tolist() == cells.key.values[-2:].tolist()
    assert set(alone.n_train.values) == {24} and set(alone.n_test.values) == {8}
    eth80 = evaluate(Scripted(), people([10] * 8), protocol="eth80")
    assert eth80.n_train.values.tolist() == eth80.n_test.values.tolist() == [40] * 10
