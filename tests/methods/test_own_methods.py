"""The public interface by which a user's method shares stages and spreads over a cluster."""

import os
import runpy
from pathlib import Path

import joblib
import numpy as np
import pytest
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import FunctionTransformer
from sklearn.svm import SVC

from sfdl_dask import SFDL, InputError, Stage, as_sets, map_sets
from sfdl_dask.baselines import MSM
from sfdl_dask.methods.base import has_staged_fit
from sfdl_dask.methods.interfaces import Enrols, Identifies, Matches, Predicts, supports
from sfdl_dask.runtime.user_code import find

EXAMPLE = Path(__file__).parents[2] / "examples/own_method.py"
rng = np.random.default_rng(0)
SETS = as_sets(rng.normal(size=(6, 1, 9)) + rng.normal(0, 0.2, (6, 70, 9)), list("abcdef"))


class Contrary(MSM):
    def decision_function(self, probes):
        return -super().decision_function(probes)


def test_the_example_fits_on_workers_that_cannot_import_it(client, tmp_path):
    (tmp_path / "theirs.py").write_text(EXAMPLE.read_text())
    method = find("theirs:NearestMean", tmp_path)
    model = method(4).fit(SETS)
    means = np.array([frames.mean(axis=0) for frames in SETS])
    np.testing.assert_allclose(model.fitted_["centres"], means @ model.fitted_["axes"].T)
    assert model.score(SETS) == 1 and model.name == "theirs:NearestMean"


def test_map_sets_keeps_the_order_and_runs_on_the_workers(client):
    found = map_sets(lambda frames, scale: (os.getpid(), scale * frames.sum()), SETS, 2)
    assert [total for _, total in found] == [2 * frames.sum() for frames in SETS]
    assert os.getpid() not in {pid for pid, _ in found}


def test_points_of_a_grid_share_the_stages_that_their_parameters_do_not_reach():
    method = runpy.run_path(str(EXAMPLE))["NearestMean"]
    one, other = (method(n).plan(SETS) for n in (2, 3))
    assert one.key != other.key and one.inputs[0].key == other.inputs[0].key


def test_a_key_follows_the_source_of_the_function_and_of_what_it_calls(tmp_path):
    def key(scale):
        source = f"def helper(): return {scale}\ndef stage(sets): return helper()"
        (tmp_path / "edited.py").write_text(source)
        return Stage("stage", find("edited:stage", tmp_path), SETS).key

    assert key(1) == key(1) != key(2)


def test_a_users_stage_can_take_a_function_as_a_parameter():
    keys = [Stage("s", lambda sets, pool: 0, SETS, pool=pool).key for pool in (np.mean, np.median)]
    assert keys[0] != keys[1]


@pytest.mark.parametrize(
    ("estimator", "cause"),
    [(Contrary(), "the class Contrary"), (MSM(descriptor=np.square), "function .* descriptor")],
)
def test_what_could_not_come_back_is_not_saved(estimator, cause, tmp_path):
    model = estimator.fit(SETS)
    with pytest.raises(InputError, match=f"{cause}.*joblib"):
        model.save(tmp_path / "model")
    assert not list(tmp_path.iterdir())
    joblib.dump(model, tmp_path / "own")
    np.testing.assert_array_equal(joblib.load(tmp_path / "own").predict(SETS), model.predict(SETS))


def test_only_an_inherited_fit_counts_as_staged():
    class Wrapped(SFDL):
        def fit(self, X, y=None):
            return super().fit(X, y)

    estimators = SFDL(), Contrary(), Wrapped(), SVC()
    assert list(map(has_staged_fit, estimators)) == [True, True, False, False]


def test_a_pipeline_supports_what_its_last_step_does():
    assert supports(make_pipeline(SVC()), Identifies) and not supports(SVC(), Matches)
    assert not supports(make_pipeline(FunctionTransformer()), Predicts)
    assert supports(SFDL, Enrols) and not supports(MSM, Enrols)
