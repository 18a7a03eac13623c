import csv
import os
import re
import shutil
import sys

import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st
from report_helpers import plan_only, read, store_of
from scipy import stats
from scripted_methods import SCRIPTED, people
from sklearn.metrics import roc_auc_score

from sfdl_dask import InputError, sweep, write_report
from sfdl_dask.report.comparisons import read_comparisons
from sfdl_dask.report.figures import curves
from sfdl_dask.report.page import verdict
from sfdl_dask.report.tables.paired import difference, margin, outcomes

DEPARTURE = "The people are made up."


def scripted(label, **entry):
    return {**SCRIPTED, "label": label, **entry}


METHODS = [
    scripted("poor", set={"pull": 0.9}),
    scripted("good"),
    scripted("fair", set={"pull": 0.5}),
]
BROKEN = scripted("broken", set={"trouble": "raise", "log": os.devnull})


@pytest.fixture(scope="module")
def store(tmp_path_factory):
    path = tmp_path_factory.mktemp("store") / "people.zarr"
    return store_of(path, people([6] * 12), departures=[DEPARTURE])


@pytest.fixture
def run(store, tmp_path):
    def run(methods=METHODS, folder="results", **config):
        return sweep({"stores": [store], "method": methods, **config}, tmp_path / folder)

    return run


@pytest.fixture
def report(tmp_path):
    def report(*folders, suffix=".md"):
        out = tmp_path / f"report{suffix}"
        write_report([tmp_path / folder for folder in folders or ["results"]], out)
        return read(out) if suffix in (".md", ".html") else out

    return report


def accuracies(cells, method):
    return cells.accuracy.to_numpy()[cells.method == method]


def test_the_ranking_has_each_methods_mean_spread_and_paired_difference(run, report):
    cells, table = run(), "people: Ranking"
    document = report()
    order = sorted(["poor", "good", "fair"], key=lambda m: -accuracies(cells, m).mean())
    assert [name.split()[0] for name in document.column(table, "Method")] == order
    first, last = (100 * accuracies(cells, method) for method in (order[0], order[-1]))
    assert document.column(table, "Accuracy")[0] == f"{first.mean():.2f} ± {first.std(ddof=1):.2f}"

    shown = document.column(table, "Difference to first")[-1].replace("−", "-")
    mean, low, high = map(float, re.findall(r"[-+][\d.]+", shown))
    assert mean == pytest.approx((last - first).mean(), abs=0.006)
    plain = stats.ttest_rel(last, first).confidence_interval()
    assert low <= plain.low + 0.1 and high >= plain.high - 0.1


@given(st.lists(st.integers(-20, 20), min_size=2, max_size=12).filter(lambda v: len(set(v)) > 1))
def test_repeating_a_test_adds_no_certainty(values):
    gaps, each = np.array(values) / 20, np.arange(len(values))
    expected = stats.ttest_1samp(gaps, 0).confidence_interval().high - gaps.mean()
    assert margin(gaps, each, each) == pytest.approx(expected)
    copies, owner, same = np.repeat(gaps, 4), np.repeat(each, 4), np.zeros(4 * len(gaps), int)
    assert margin(copies, same, owner) == pytest.approx(expected)
    assert margin(copies, owner, same) == pytest.approx(expected)
    assert margin(copies, np.tile(np.arange(4), len(gaps)), owner) >= expected * (1 - 1e-9)


@pytest.mark.parametrize(("by_fold", "by_person"), [(0, 0), (0.3, 0), (0, 1), (0.2, 0.5)])
def test_the_interval_covers_the_truth_when_people_recur_in_every_fold(by_fold, by_person):
    rng, (folds, persons) = np.random.default_rng(0), np.indices((10, 30)).reshape(2, -1)
    covered = []
    for _ in range(500):
        gaps = rng.normal(0, by_fold, 10)[folds] + rng.normal(0, by_person, 30)[persons]
        gaps += rng.standard_normal(300)
        covered.append(abs(gaps.mean()) < margin(gaps, folds, persons))
    assert 0.93 <= np.mean(covered) < 1


@pytest.mark.parametrize("n_folds", [1, 10])
def test_the_interval_covers_the_truth_when_people_recur_in_many_pairs(n_folds):
    rng, pairs = np.random.default_rng(0), np.column_stack(np.triu_indices(30))
    folds, covered = np.arange(len(pairs)) % n_folds, []
    for _ in range(500):
        gaps = rng.normal(0, 0.5, 30)[pairs].sum(axis=1) + rng.standard_normal(len(pairs))
        covered.append(abs(gaps.mean()) < margin(gaps, folds, pairs))
    assert 0.91 <= np.mean(covered) < 1


def test_a_pair_counts_for_both_its_people_or_else_for_both_its_sets(run, tmp_path):
    cell = run(METHODS[:1], protocol="ytf", folds=[0]).isel(cell=0)
    (row,) = read_comparisons([tmp_path / "results"])[0].rows
    people = outcomes(row, [0])[2]
    assert (people[:, 0] == people[:, 1]).tolist() == cell.same.values.tolist()
    del row.columns["subject"], row.columns["other_subject"]
    assert outcomes(row, [0])[2].tolist() == np.column_stack([cell.probe, cell.other]).tolist()


def test_an_interval_ends_where_differences_do(run, report):
    run([scripted("good"), scripted("hopeless", set={"pull": 1.0})], n_folds=2)
    assert "[−100.00, " in report().column("people: Ranking", "Difference to first")[1]


def test_equal_differences_give_no_interval():
    assert margin(np.array([0.3 - 0.2, 0.2 - 0.1]), np.arange(2), np.arange(2)) is None


def test_one_fold_is_compared_over_its_people(run, tmp_path):
    cells = run(protocol="honda", folds=[0])
    (comparison,) = read_comparisons([tmp_path / "results"])
    good, poor = (next(r for r in comparison.rows if r.name == n) for n in ("good", "poor"))
    right = {m: cells["rank"].to_numpy()[cells.method == m][0] == 1 for m in ("good", "poor")}
    by_person = pd.Series(1.0 * right["poor"] - right["good"]).groupby(cells.subject[0].values)
    interval = stats.ttest_1samp(by_person.mean(), 0).confidence_interval()
    gap = difference(poor, good)
    assert (gap.mean - gap.margin, gap.mean + gap.margin) == pytest.approx(tuple(interval))


@pytest.mark.parametrize("suffix", [".md", ".html"])
def test_points_scored_on_test_are_never_ranked(run, report, suffix):
    run([scripted("plain", set={"pull": 0.9}), scripted("grid", grid={"pull": [0.8, 0.0, 0.4]})])
    document = report(suffix=suffix)
    assert [name.split()[0] for name in document.column("people: Ranking", "Method")] == ["plain"]
    points = "people: Every point of grid (exploratory)"
    assert document.column(points, "pull") == ["0.0", "0.4", "0.8"]
    assert "no estimate" in document.text and "not ranked: grid." in document.text
    assert not any("grid" in str(rows) for title, rows in document.tables.items())


def test_points_from_different_folders_are_exploratory_together(run, report):
    run([scripted("one", set={"pull": 0.1})], "a")
    run([scripted("one", set={"pull": 0.2})], "b")
    assert list(report("a", "b").tables) == ["people: Every point of one (exploratory)"]
    rows = pd.read_csv(report("a", "b", suffix=".csv"))
    assert rows.exploratory.all() and rows.place.isna().all()


def test_a_first_place_among_variants_is_called_optimistic(run, report):
    run()
    assert "optimistic" in report().text
    run([scripted("alone")], "other")
    assert "optimistic" not in report("other").text


def test_parameters_chosen_on_validation_are_an_estimate(run, report):
    cells = run([scripted("tuned", grid={"pull": [1.0, 0.0]})], select="inner")
    document = report(suffix=".html")
    (shown,) = document.column("people: Ranking", "Accuracy")
    assert shown.startswith(f"{100 * float(cells.accuracy.mean()):.2f}")
    assert document.column("people: Parameters chosen on validation", "Chosen") == ["pull=0.0"]
    assert "people: Every point of tuned (validation)" in document.tables


def test_a_heat_map_holds_the_mean_of_each_pair_of_values(run, report):
    cells = run([scripted("grid", grid={"pull": [0.2, 0.6], "max_iter": [1, 2, 3]})])
    table = cells.accuracy.to_dataframe().pivot_table("accuracy", "max_iter", "pull")
    shown = report(suffix=".html").tables["people: max_iter and pull of grid (exploratory)"]
    assert np.array(shown[1:], float)[:, 1:] == pytest.approx(100 * table.to_numpy(), abs=0.006)


def test_folds_that_ran_in_different_folders_make_one_row(run, report):
    run(folder="a", folds=[0, 1])
    run(folder="b", folds=[2, 3, 4])
    run(folder="whole")
    assert (
        report("a", "b", "a").tables["people: Ranking"] == report("whole").tables["people: Ranking"]
    )


def test_two_different_selections_under_one_label_are_both_kept(run, report):
    run([scripted("tuned", grid={"pull": [0.0, 0.1]})], "a", select="inner")
    run([scripted("tuned", grid={"pull": [0.8, 0.9]})], "b", select="inner")
    assert len(set(report("a", "b").column("people: Ranking", "Accuracy"))) == 2


def test_configurations_with_one_label_are_told_apart(run, report):
    run([scripted("m")])
    run([scripted("m", preset="paper", set={"pull": 0.5})])
    run([scripted("m", grid={"pull": [0.1, 0.2]})], select="inner")
    assert set(report().column("people: Time", "Method")) == {
        "m (defaults)",
        "m (paper's preset; pull=0.5)",
        "m (parameters chosen on validation)",
    }


def test_other_splits_are_another_comparison(run, report):
    for config in ({}, {"seed": 1}, {"n_folds": 2}, {"protocol": "honda", "n_folds": 2}):
        run(METHODS[:1], **config)
    header = report().tables["Accuracy on each store"][0]
    assert len(set(header)) == 5
    assert {"people (honda)", "people (kfold, seed 1)"} < set(header)


@pytest.mark.parametrize("suffix", [".md", ".html"])
def test_a_method_that_lacks_a_fold_has_no_place(run, report, store, tmp_path, suffix):
    run([METHODS[0], BROKEN])
    run([METHODS[1]], folds=[0, 1])
    plan_only({"stores": [store], "method": [METHODS[2]]}, tmp_path / "results")
    document = report(suffix=suffix)
    assert document.column("people: Ranking", "#") == ["1", "–", "–", "–"]
    shown = document.column("people: Ranking", "Accuracy")
    assert shown[1].endswith("(2 of 5 folds)")
    assert shown[2:] == ["– (failed)", "– (not run yet)"]
    assert ("as scripted" in document.text) == (suffix == ".html")


def test_results_without_a_finished_cell_are_refused_with_their_error(run, report):
    run([BROKEN])
    with pytest.raises(InputError, match=r"No cell has finished.*as scripted"):
        report()


def test_every_condition_is_in_a_table(run, report):
    cells = run(METHODS[1:2], noise=["none", "nte"], max_frames=[2, "all"])
    means = (
        100
        * cells.accuracy.to_dataframe().fillna(0).groupby(["noise", "max_frames"]).accuracy.mean()
    )
    document = report()
    for table, heading, condition in [
        ("Ranking", "Accuracy", ("none", 0)),
        ("Noisy sets", "NTE", ("nte", 0)),
        ("Noisy sets, at most 2 frames", "NTE", ("nte", 2)),
        ("Frames for each set", "2", ("none", 2)),
    ]:
        assert document.column(f"people: {table}", heading)[0].startswith(f"{means[condition]:.2f}")


def test_a_ranking_under_a_condition_says_so(run, report):
    run(noise="ntt")
    assert "people: Ranking, noisy sets NTT" in report().tables


def test_departures_go_with_every_table(run, report):
    run([*METHODS, scripted("grid", grid={"pull": [0.1, 0.2]})], noise=["none", "ntr"])
    run(protocol="ytf")
    for suffix, start in (
        (".md", "\n## "),
        (".tex", r"\begin{table}"),
        (".html", ' class="table">'),
    ):
        report(suffix=suffix)
        path = report(suffix=".csv").with_suffix(suffix)
        tables = path.read_text(encoding="utf-8").split(start)[1:]
        assert len(tables) > 8 and all(DEPARTURE in table for table in tables)
    assert pd.read_csv(report(suffix=".csv")).departures.str.contains(DEPARTURE).all()


def test_verification_figures_and_the_mean_roc(run, report, tmp_path):
    cells = run(METHODS[1:2], protocol="ytf")
    folds = [
        (s[s >= 0], v[s >= 0]) for s, v in zip(cells.same.values, cells.score.values, strict=True)
    ]
    auc = np.mean([roc_auc_score(*fold) for fold in folds])
    document = report()
    assert document.column("people: Verification", "AUC") == [f"{100 * auc:.2f}"]
    accepted = cells.accepted.values[cells.same.values == 0].mean()
    assert document.column("people: Verification", "False accepts") == [f"{100 * accepted:.2f}"]
    rates = np.linspace(0, 1, 4001)
    curve = curves.mean_roc(read_comparisons([tmp_path / "results"])[0].leader, rates)
    assert np.trapezoid(curve, rates) == pytest.approx(auc, abs=1e-3)


def test_an_open_set_probe_is_right_only_if_it_is_also_accepted(run, report, tmp_path):
    cells = run(far=["none", 0.1], folds=[0, 1])
    document, table = report(), "people (open set, FAR 10%): Ranking"
    assert "False accepts" not in document.tables["people: Ranking"][0]
    assert "Detection and identification rate in %" in document.text
    rates = cells.isel(cell=cells.far > 0).false_accept_rate.groupby("method").mean()
    shown = document.column(table, "False accepts")
    assert sorted(shown) == sorted(f"{100 * rate:.2f}" for rate in rates.to_numpy())
    assert pd.read_csv(report(suffix=".csv")).far.fillna(0).tolist() == [0, 0, 0, 10, 10, 10]

    _, opened = read_comparisons([tmp_path / "results"])
    assert any(row.mean < row.summary["cmc"][0] for row in opened.rows)
    for row in opened.rows:
        right, folds, _ = outcomes(row, [0, 1])
        assert {fold: right[folds == fold].mean() for fold in (0, 1)} == row.folds


def test_confusions_count_every_probe(run, tmp_path):
    cells = run(METHODS[:1])
    (found,) = curves.confusions(read_comparisons([tmp_path / "results"])[0])
    assert found.totals.total() == cells.n_test.sum()
    assert found.errors == round(float(((1 - cells.accuracy) * cells.n_test).sum())) > 0


def test_the_verdict_claims_no_more_than_the_intervals(run, tmp_path):
    run([scripted("a"), scripted("twin", set={"seconds": 0.02}), scripted("z", set={"pull": 1.0})])
    (comparison,) = read_comparisons([tmp_path / "results"])
    assert verdict(comparison).startswith("a shares first place")
    assert verdict(comparison).endswith("do not tell it apart from twin.")


def test_the_csv_is_one_rectangle_of_numbers(run, report):
    cells = run()
    with report(suffix=".csv").open(encoding="utf-8-sig", newline="") as file:
        assert len({len(line) for line in csv.reader(file)}) == 1
    rows = pd.read_csv(report(suffix=".csv"), index_col="method")
    gap = 100 * (accuracies(cells, "poor") - accuracies(cells, rows.place.idxmin())).mean()
    assert rows.difference_to_first["poor"] == pytest.approx(gap)
    assert rows.accuracy["fair"] == pytest.approx(100 * accuracies(cells, "fair").mean())


def test_the_command_replaces_only_its_own_reports(run, sfdl, tmp_path):
    run(METHODS[:1])
    results = tmp_path / "results"
    for suffix in ("HTML", "md", "tex", "csv"):
        out = tmp_path / "new folder" / f"out.{suffix}"
        assert sfdl("report", results, out).status == 0
        first = out.read_bytes()
        assert sfdl("report", results, out).status == 0 and out.read_bytes() == first
        out.write_text("my thesis")
        refused = sfdl("report", results, out)
        assert refused.status == 2 and "--overwrite" in refused.err
        assert out.read_text() == "my thesis"
        assert sfdl("report", results, out, "--overwrite").status == 0


@pytest.mark.parametrize(
    ("args", "cause"),
    [
        (["results", "out.pdf"], "must end in .html"),
        (["results", "results"], "must end in .html"),
        (["nowhere", "out.md"], "holds no results"),
        (["results", "out.md", "--faces"], ".html report only"),
        (["results", "out.html", "--store", "x"], "needs --faces"),
        (["results", "out.html", "--atoms", "results"], "not a model"),
    ],
)
def test_bad_arguments_name_their_cause(run, sfdl, tmp_path, monkeypatch, args, cause):
    run(METHODS[:1], folds=[0])
    monkeypatch.chdir(tmp_path)
    refused = sfdl("report", *args)
    assert refused.status == 2 and cause in refused.err
    assert not list(tmp_path.glob("out.*"))


def test_tables_need_neither_matplotlib_nor_the_store(run, report, store, tmp_path, monkeypatch):
    copy = shutil.copytree(store, tmp_path / "copy.zarr")
    run(stores=[copy])
    shutil.rmtree(copy)
    monkeypatch.setitem(sys.modules, "matplotlib", None)
    assert "copy: Ranking" in report().tables
    with pytest.raises(InputError, match=r"pip install \"\.\[report\]\""):
        report(suffix=".html")
