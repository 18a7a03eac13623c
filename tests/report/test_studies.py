import json
import re
import tomllib
from pathlib import Path

import pytest
from report_helpers import plan_only, read, store_of

from sfdl_dask import SFDL, evaluate, simulate, sweep, write_report
from sfdl_dask.data.inputs import as_sets
from sfdl_dask.evaluation.sweeps.file import read_config
from sfdl_dask.evaluation.sweeps.plan import Plan
from sfdl_dask.methods.registry import METHODS
from sfdl_dask.report.tables import quoted

ROOT = Path(__file__).parents[2]
STUDIES = {path.stem: path for path in sorted((ROOT / "examples/studies").glob("*.toml"))}
WITH_STILLS = {"still-to-video", "descriptors", "mapping-dimension"}
VIDEOS = ["video1", "video2", "video3", "video4"]


def study(name):
    return tomllib.loads(STUDIES[name].read_text(encoding="utf-8"))


@pytest.fixture(scope="module")
def stores(tmp_path_factory):
    """Simulated stores. Those named after a data set claim to be it."""
    folder, small = tmp_path_factory.mktemp("stores"), {"frames": 4, "size": (12, 12), "splits": 1}
    clips = as_sets(simulate(folder / "clips.zarr", subjects=5, clips=3, **small))
    stills = simulate(folder / "stills.zarr", subjects=12, clips=4, stills=True, **small)
    for name in ("honda", "mobo", "ytc"):
        store_of(folder / f"{name}.zarr", clips, name)
    stills = as_sets(stills, scenario=["still", *VIDEOS] * 12)
    store_of(folder / "cox.zarr", stills, "cox-s2v")
    store_of(folder / "ytf.zarr", stills, "ytf")
    pairs = [f"set{i + 1},set{i + 2}\nset{i + 1},set{(i + 6) % 60}" for i in range(0, 60, 5)]
    (folder / "pairs.csv").write_text("\n".join(["first,second", *pairs[:2]]))
    return {path.stem: path for path in folder.iterdir()}


def test_every_study_is_in_the_manual_and_every_method_in_a_study():
    manual = (ROOT / "docs/guides/reports.md").read_text(encoding="utf-8")
    assert set(re.findall(r"^\| `([a-z-]+)\.toml`", manual, re.M)) == set(STUDIES)
    assert {entry["name"] for name in STUDIES for entry in study(name)["method"]} == set(METHODS)


@pytest.mark.parametrize("name", STUDIES)
def test_a_study_plans_on_every_suitable_store(name, stores, sfdl, tmp_path):
    suitable = ["stills", "cox"] * (name != "noise") + ["clips", "honda"] * (
        name not in WITH_STILLS
    )
    given = [arg for store in suitable for arg in ("--store", stores[store])]
    done = sfdl("sweep", STUDIES[name], tmp_path / "results", *given, "--dry-run", "--json")
    assert done.status == 0, done.err
    work = json.loads(done.out)
    assert work["cells"] >= 2 * len(suitable) and not work["errors"]


@pytest.mark.parametrize("name", sorted(STUDIES.keys() - {"descriptors"}))
def test_a_study_gives_its_methods_the_same_features(name, stores):
    plan = Plan.of(read_config(STUDIES[name], [stores["cox" if name in WITH_STILLS else "clips"]]))
    assert len({point["features"] for group in plan.groups for point in group["points"]}) == 1


def test_all_studies_run_into_one_folder_and_one_report(stores, tmp_path):
    for name in STUDIES:
        config = study(name)
        for method in config["method"]:
            method["set"] = method.get("set", {}) | {"frame_size": [12, 12]}
        if "max_frames" in config:
            config["max_frames"] = [2, "all"]  # these sets are shorter than the study's limits
        store = stores["stills" if name in WITH_STILLS else "clips"]
        cells = sweep(config, tmp_path / "results", stores=[store])
        assert (cells.status == "done").all(), (name, cells.attrs["errors"])
    write_report(tmp_path / "results", tmp_path / "all.html")
    document = read(tmp_path / "all.html")
    assert len(document.column("clips: Ranking", "Method")) == 11 + 2
    assert len(document.column("stills: Ranking", "Method")) == 7 + 4
    assert len(document.column("clips: Noisy sets", "NTT")) == 11
    assert len(document.column("clips: Frames for each set", "2")) == 11
    assert sum("(exploratory)" in title for title in document.tables) == 3
    assert "Quoted" not in document.text


@pytest.fixture
def beside(stores, tmp_path):
    """The report of a sweep that has not run, but for one quick cell: quotes need no results."""

    def report(config, store, **changes):
        results = tmp_path / f"results{len(list(tmp_path.iterdir()))}"
        config = (study(config) if isinstance(config, str) else config) | changes
        if store == "ytf":
            config["pairs"] = stores["pairs"]
        sweep({"method": [{"name": "msm"}], "stores": [stores["clips"]]}, results)
        plan_only(config, results, [stores[store]])
        write_report(results, results.with_suffix(".md"))
        return read(results.with_suffix(".md"))

    return report


def quotes(document, table):
    """The quoted figures of each method that has any."""
    header, *rows = document.tables[table]
    names = (name.partition(" (")[0] for name in document.column(table, "Method"))
    found = ([c for h, c in zip(header, row, strict=True) if "Quoted" in h and c] for row in rows)
    return {name: own for name, own in zip(names, found, strict=True) if own}


@pytest.mark.parametrize(
    ("store", "sfdl", "ifdl"),
    [("honda", "100.0", "98.3"), ("mobo", "96.7", "94.1"), ("ytc", "76.7", "74.3"),
     ("ytf", "80.2", "78.5")],
)  # fmt: skip
def test_each_data_set_gets_its_own_figures(beside, store, sfdl, ifdl):
    document = beside("simultaneous", store)
    assert quotes(document, f"{store}: Ranking") == {"SFDL": [sfdl], "IFDL": [ifdl]}
    assert "Quoted, not measured here: Table 2 of the SFDL paper" in document.text
    assert len(quotes(beside("comparison", store), f"{store}: Ranking")) == 11


def test_what_is_illegible_in_the_paper_is_not_quoted(beside):
    assert list(quotes(beside("structured", "mobo"), "mobo: Ranking")) == ["SFDL"]
    noisy = quotes(beside("noise", "ytc"), "ytc: Noisy sets")
    assert noisy["SFDL"] == ["76.7", "76.3", "64.8", "67.2"]
    assert noisy["MSM"] == ["61.5"]


def test_another_experiment_gets_no_quote(beside):
    assert quotes(beside("noise", "honda"), "honda: Noisy sets")["SFDL"] == ["100.0"]
    paper = {"name": "sfdl", "preset": "paper"}
    for config, store, changes in [
        ("comparison", "clips", {"protocol": "ytc"}),
        ("comparison", "ytc", {"protocol": "honda"}),
        ("comparison", "ytc", {"max_frames": 3}),
        ("simultaneous", "ytc", {"far": 0.3}),
        ("simultaneous", "ytf", {"scoring": "own"}),
        ("iterations", "ytc", {}),
        ("feature-dimension", "ytc", {"select": "inner"}),
        ({"method": [{"name": "sfdl"}]}, "ytc", {}),
        ({"method": [paper | {"set": {"n_atoms": 20}}]}, "ytc", {}),
    ]:
        assert "Quoted" not in beside(config, store, **changes).text, (config, store, changes)


def test_the_papers_parameters_are_known_without_the_preset(stores, tmp_path):
    evaluate(SFDL.paper(n_atoms=35), stores["ytc"], fold=0, results=tmp_path / "results")
    write_report(tmp_path / "results", tmp_path / "out.md")
    document = read(tmp_path / "out.md")
    assert quotes(document, "ytc: Ranking") == {"sfdl": ["76.7"]}
    assert quotes(document, "ytc: Time") == {"sfdl": ["7532.5", "6.5"]}


def test_cox_is_quoted_for_each_kind_of_video(beside):
    table = "cox: Kinds of video"
    compared = quotes(beside("still-to-video", "cox"), table)
    assert len(compared) == 6
    assert compared["PCA+PaLo-LDA"] == ["52.43", "73.00", "22.00", "56.71"]
    described = quotes(beside("descriptors", "cox"), table)
    assert described["SDA on LPQ"] == ["58.57", "80.14", "24.29", "66.57"]
    assert described["SDA on LPQ+Gabor"] == compared["SDA"] == ["76.00", "87.43", "35.14", "73.71"]


def test_the_quoted_figures_are_the_papers(shared):
    text = "\n".join(path.read_text() for path in (shared / "papers").glob("*.txt"))
    lines = [line.lower().replace("n.a.", "0").split("\t") for line in text.splitlines()]

    def row(start):
        line = next(line for line in lines if len(line) > 4 and line[0].split(" [")[0] == start)
        return tuple(float(figure) for figure in line[1:] if figure)

    for name, figures in quoted._COMPARISON.items():
        assert row(name)[:4] == figures
    assert row("structured ifdl") == quoted._IFDL
    for name, figures in quoted._NOISY.items():
        assert [str(figure) for figure in (quoted._COMPARISON[name][2], *figures)] in lines
    seconds = [(training or 0, testing) for training, testing in quoted._SECONDS.values()]
    assert ["method", *quoted._SECONDS] in lines
    assert seconds == list(zip(row("training"), row("testing"), strict=True))
    for name, figures in quoted._DESCRIPTORS.items():
        assert row({"pixels": "pixel", "gabor+lpq": "lpq+gabor"}.get(name, name)) == figures
    for name, figures in quoted._STILL_TO_VIDEO.items():
        assert row(f"pca+{name}") == figures
