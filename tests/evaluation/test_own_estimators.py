"""Users' estimators, given as users give them."""

import json
import os
import subprocess
import sys

import numpy as np
import pytest
from scripted_methods import Scripted, people
from sklearn.decomposition import PCA
from sklearn.linear_model import RidgeClassifier
from sklearn.model_selection import (
    GridSearchCV,
    GroupKFold,
    LeaveOneGroupOut,
    ShuffleSplit,
    StratifiedKFold,
    cross_val_score,
)
from sklearn.neighbors import KNeighborsClassifier
from sklearn.pipeline import Pipeline
from sklearn.preprocessing import FunctionTransformer

from sfdl_dask import InputError, as_sets, evaluate, open_results, summarize, sweep, write_report
from sfdl_dask.baselines import MSM

SETS = people([4] * 8, spread=0.8)
ARRAYS, LABELS = SETS.read(), SETS.subjects


def means(sets):
    return np.array([frames.reshape(len(frames), -1).mean(axis=0) for frames in sets])


def pipeline(last):
    return Pipeline([("means", FunctionTransformer(means)), ("pca", PCA(4)), ("last", last)])


class Plain:
    """No base class, and a `fit` that returns nothing."""

    def fit(self, sets, labels):
        self.means, self.labels = means(sets), labels


class Predicting(Plain):
    def predict(self, sets):
        return [self.labels[np.linalg.norm(self.means - m, axis=1).argmin()] for m in means(sets)]


class Matching(Plain):
    def match(self, gallery, probes):
        return -np.linalg.norm(means(probes)[:, None] - means(gallery), axis=2)


class Pairing(Plain):
    def score_pairs(self, sets, pairs):
        return [-np.linalg.norm(sets[i].mean(0) - sets[j].mean(0)) for i, j in pairs]


@pytest.mark.parametrize("people_used", [2, 8])
@pytest.mark.parametrize("last", [RidgeClassifier(), KNeighborsClassifier(2)])
def test_a_pipeline_and_a_splitter_give_scikit_learns_own_accuracies(last, people_used):
    arrays, labels = ARRAYS[: 4 * people_used], np.repeat(np.arange(people_used), 4)
    folds = StratifiedKFold(4)
    cells = evaluate(pipeline(last), arrays, labels, protocol=folds)
    np.testing.assert_allclose(
        cells.accuracy, cross_val_score(pipeline(last), arrays, labels, cv=folds)
    )
    assert set(cells.protocol.values) == {"StratifiedKFold"} and np.isfinite(cells.score).all()


def test_a_grid_over_a_pipelines_steps_equals_grid_search(clips, tmp_path):
    grid = {"last": [RidgeClassifier(), RidgeClassifier(1e7)], "pca__n_components": [1, 5]}
    method = {"name": pipeline(RidgeClassifier()), "grid": grid}
    config = {"stores": [clips], "protocol": StratifiedKFold(2), "method": [method]}
    rows, sets = summarize(sweep(config, tmp_path / "out")), as_sets(clips)
    theirs = GridSearchCV(method["name"], grid, cv=2).fit(sets.read(), sets.subjects)
    np.testing.assert_allclose([r["mean"] for r in rows], theirs.cv_results_["mean_test_score"])
    assert rows[3]["setting"] == "last=RidgeClassifier(alpha=10000000.0), pca__n_components=5"
    write_report(tmp_path / "out", tmp_path / "report.md")
    assert "Pipeline(means, pca, last)" in (tmp_path / "report.md").read_text()


def test_each_kind_of_answer_serves_its_tasks():
    predicted, matched = (evaluate(kind(), SETS) for kind in (Predicting, Matching))
    np.testing.assert_array_equal(predicted.predicted, matched.predicted)
    assert 0.5 < predicted.accuracy.mean() < 1
    assert np.unique(predicted["rank"].fillna(1)).tolist() == [1, 8]  # unranked truths come last
    assert evaluate(Matching(), SETS, protocol=GroupKFold(2)).task[0] == "matching"
    assert evaluate(Matching(), people([3] * 20), far=0.2, protocol="subject-kfold", fold=0).done
    assert evaluate(Pairing(), people([3] * 16, spread=0.3), protocol="ytf").auc.mean() > 0.9
    with pytest.raises(InputError, match=r"Pairing cannot do identification.*predict or"):
        evaluate(Pairing(), SETS)
    with pytest.raises(InputError, match="with fit"):
        evaluate(object(), SETS)


def test_one_of_ours_can_end_a_pipeline_and_still_match():
    steps = [("same", FunctionTransformer(list)), ("last", Scripted())]
    piped, alone = (
        evaluate(e, SETS, protocol="subject-kfold") for e in (Pipeline(steps), Scripted())
    )
    np.testing.assert_array_equal(piped.score, alone.score)


@pytest.mark.parametrize(("answer", "accuracy"), [("p003", 1 / 8), ("nobody", 0)])
def test_a_subclass_own_predict_decides(answer, accuracy):
    class Constant(MSM):
        def predict(self, probes):
            return np.full(len(probes), answer)

    cells = evaluate(Constant(), SETS, protocol=StratifiedKFold(2))
    assert set(cells.accuracy.values) == {accuracy} and set(cells.predicted.values.flat) == {answer}
    assert set(cells.method.values) == {"Constant"}


def test_a_subclass_own_fit_is_called():
    class Shifted(Scripted):
        def fit(self, sets, labels=None):
            return super().fit(sets, np.roll(labels, 2))

    folds = StratifiedKFold(2)
    cells = evaluate(Shifted(), SETS, protocol=folds)
    np.testing.assert_allclose(cells.accuracy, cross_val_score(Shifted(), ARRAYS, LABELS, cv=folds))
    assert cells.accuracy.mean() < 0.2 < evaluate(Scripted(), SETS, protocol=folds).accuracy.mean()


def test_an_estimator_neither_sees_the_answers_nor_changes_the_data():
    class Careless(Plain):
        def predict(self, sets):
            for frames in sets:
                frames[:] = 0
            return sets.subjects

    arrays = [array.copy() for array in ARRAYS]
    assert evaluate(Careless(), arrays, LABELS).accuracy.max() == 0
    np.testing.assert_array_equal(arrays, ARRAYS)


def test_scores_are_read_in_the_order_of_classes_and_wrong_shapes_are_named():
    class Backwards(Matching):
        def fit(self, sets, labels):
            self.classes_ = np.unique(labels)[::-1]
            self.centres = [means(sets)[labels == c].mean(axis=0)[None] for c in self.classes_]

        def decision_function(self, sets):
            return self.match(self.centres, sets)

    class Turned(Matching):
        def match(self, gallery, probes):
            return super().match(probes, gallery)

    np.testing.assert_allclose(evaluate(Backwards(), SETS).score, evaluate(Scripted(), SETS).score)
    with pytest.raises(InputError, match=r"match of .*Turned gave the shape"):
        evaluate(Turned(), SETS)


def test_splitters_take_groups_and_the_seed():
    sessions = np.tile([0, 0, 1, 1], 8)
    cells = evaluate(Predicting(), SETS, protocol=LeaveOneGroupOut(), groups=sessions)
    assert cells.probe.values.tolist() == [SETS.names[sessions == s].tolist() for s in (0, 1)]
    keys = [
        evaluate(MSM(), SETS, protocol=ShuffleSplit(1, test_size=4), seed=s).key for s in (1, 1, 2)
    ]
    assert keys[0].item() == keys[1].item() != keys[2].item()
    for protocol, message in (
        (LeaveOneGroupOut(), "one unseen"),
        (GroupKFold(9), "cannot split"),
        (5, "A protocol is"),
    ):
        with pytest.raises(InputError, match=message):
            evaluate(Matching(), SETS, protocol=protocol)


MINE = """
import os
import numpy as np

POWER = 1

def describe(frames):
    return frames.reshape(len(frames), -1) ** POWER

class NearestMean:
    def __init__(self, seed, scale=1.0):
        self.scale = scale

    def fit(self, sets, labels):
        self.means, self.labels = [describe(frames).mean(axis=0) for frames in sets], labels
        return self

    def predict(self, sets):
        assert os.getpid() != {client}, "not on a worker"
        gaps = [[np.abs(describe(s).mean(axis=0) - m).sum() for m in self.means] for s in sets]
        return self.labels[np.argmin(gaps, axis=1)]
"""


def test_a_file_beside_the_sweep_runs_on_workers_and_again_once_edited(clips, client, tmp_path):
    (source := tmp_path / "mine.py").write_text(MINE.format(client=os.getpid()))
    (file := tmp_path / "sweep.toml").write_text(f"""stores = ['{clips}']
        folds = [0]
        [[method]]
        name = "mine:NearestMean"
        set = {{ seed = 3 }}
        grid.scale = {{ linear = [1, 2], n = 3 }}
        [[method]]
        name = "msm"
        set = {{ descriptor = "mine:describe" }}""")
    first = sweep(file, out := tmp_path / "out")
    assert first.done == 4 and first.scale.values[:3].tolist() == [1, 1.5, 2]
    assert first.descriptor[3] == "mine:describe" and sweep(file, out).identical(first)

    source.write_text(source.read_text().replace("POWER = 1", "POWER = 0"))
    edited = sweep(file, out)
    assert (edited.accuracy < first.accuracy).all() and open_results(out).identical(edited)

    source.write_text("raise SystemExit('imported')")
    del sys.modules["mine"]
    write_report(out, tmp_path / "report.md")
    assert "mine:NearestMean" in (tmp_path / "report.md").read_text() and "mine" not in sys.modules


def test_the_command_line_finds_a_class_in_the_working_folder(sfdl, clips, tmp_path, monkeypatch):
    (tmp_path / "mine.py").write_text(MINE.format(client=0))
    monkeypatch.chdir(tmp_path)
    command = "evaluate", clips, "--method", "mine:NearestMean", "--json"
    assert json.loads(sfdl(*command, "--set", "seed=1").out)["method"] == "mine:NearestMean"
    assert "cannot be built" in sfdl(*command).err
    assert "Did you mean 'scale'" in sfdl(*command, "--set", "seed=1", "--set", "scal=2").err
    refused = sfdl("train", clips, "model", "--method", "mine:NearestMean", "--set", "seed=1")
    assert refused.status == 2 and "cannot be saved" in refused.err


@pytest.mark.slow
def test_a_class_in_main_runs_on_workers_and_resumes(clips, tmp_path):
    script = (
        MINE.format(client=0)
        + f"""
if __name__ == "__main__":
    from sfdl_dask import connect, evaluate
    with connect(workers=1):
        print(evaluate(NearestMean(0), {str(clips)!r}, results={str(tmp_path)!r}).finished.values)
"""
    )
    edits = script, script, script.replace("POWER = 1", "POWER = 2")
    first, again, edited = (subprocess.check_output([sys.executable, "-c", s]) for s in edits)
    assert first == again != edited
