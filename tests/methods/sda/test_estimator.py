import json
from dataclasses import replace

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from sklearn.base import clone
from sklearn.exceptions import NotFittedError

from sfdl_dask import SDA, InputError, evaluate, load_model, simulate
from sfdl_dask.data.inputs import as_sets
from sfdl_dask.kernels.images import resize, unit_rows
from sfdl_dask.methods.sda.solvers import effective_rank
from sfdl_dask.methods.stages import resolve
from sfdl_dask.runtime.tasks import inline

WIDTH = 24


def people(count, seed, frames=6, kinds=("video",)):
    """Features in which four directions of strong noise hide who is who."""
    rng, spread = np.random.default_rng(seed), np.r_[np.full(4, 4), np.full(WIDTH - 4, 0.3)]
    arrays = []
    for face in rng.normal(size=(count, WIDTH)):
        arrays.append(face + spread * rng.normal(size=(1, WIDTH)))
        for _ in kinds:
            arrays.append(
                face + spread * rng.normal(size=WIDTH) + rng.normal(0, 0.3, (frames, WIDTH))
            )
    subjects = np.repeat([f"{seed}-{i}" for i in range(count)], 1 + len(kinds))
    return as_sets(arrays, subjects, ["still", *kinds] * count)


def sides(sets):
    return sets.take(sets.scenarios == "still"), sets.take(sets.scenarios != "still")


def rank_1(model, sets):
    gallery, probes = sides(sets)
    return np.mean(gallery.subjects[model.match(gallery, probes).argmax(axis=1)] == probes.subjects)


@pytest.fixture(scope="module")
def faces(tmp_path_factory):
    path = tmp_path_factory.mktemp("sda") / "faces.zarr"
    return path, simulate(
        path, subjects=12, clips=2, frames=5, size=(32, 32), stills=True, splits=2
    )


def test_both_solvers_learn_what_carries_over_to_new_people():
    train, test = people(90, 0), people(50, 1)
    nothing = rank_1(SDA.paper(max_iter=0).fit(train), test)
    descent = SDA.paper().fit(train)
    assert rank_1(descent, test) > nothing + 0.2
    assert rank_1(SDA().fit(train), test) > 0.95 > nothing + 0.4
    assert 0 < descent.n_iter_ < descent.max_iter
    assert np.diff(descent.history_["objective"]).max() < 0


@pytest.mark.parametrize("pooling", ["mean", "closest"])
def test_matching_is_the_cosine_of_the_mapped_frames(pooling):
    model = SDA.paper(pooling=pooling, pca_components=10, n_components=7).fit(people(20, 0))
    arrays = people(45, 1).read()
    gallery, probes = [np.vstack(arrays[0:3:2]), *arrays[4:12:2]], arrays[1::2]
    fitted = model.fitted_

    def mapped(frames, weights):
        rows = (unit_rows(frames) - fitted["mean_0"]) @ fitted["components_0"].T @ weights.T
        return unit_rows(rows.mean(axis=0, keepdims=True) if pooling == "mean" else rows)

    Fs, Fv = np.hsplit(fitted["maps_0_0"], 2)
    expected = [[(mapped(v, Fv) @ mapped(s, Fs).T).max() for s in gallery] for v in probes]
    np.testing.assert_allclose(model.match(gallery, probes), expected, atol=1e-5)


def test_the_default_scores_use_what_pca_leaves_out_and_the_cohort():
    model = SDA(pca_components=10, cohort_neighbors=3, shrinkage=7e-4).fit(people(20, 0))
    fitted, (gallery, probes) = model.fitted_, sides(people(4, 1))
    P = fitted["components_0"]

    def mapped(sets, side):
        x = np.array([unit_rows(frames).mean(axis=0) for frames in sets.read()]) - fitted["mean_0"]
        inside = (x @ P.T - fitted["centres_0_0"][side]) @ np.hsplit(fitted["maps_0_0"], 2)[side].T
        return unit_rows(np.hstack([inside, fitted["outside_0_0"] * x @ (np.eye(WIDTH) - P.T @ P)]))

    stills, cohort = mapped(gallery, 0), unit_rows(mapped(sides(people(20, 0))[1], 1)[:, :10])
    handicaps = 0.5 * np.sort(cohort @ stills[:, :10].T, axis=0)[-3:].mean(axis=0)
    expected = mapped(probes, 1) @ stills.T - handicaps
    np.testing.assert_allclose(model.match(gallery, probes), expected, atol=1e-5)


@pytest.mark.parametrize("model", [SDA(), SDA.paper()], ids=["default", "paper"])
def test_a_score_depends_on_no_other_test_set(model):
    gallery, probes = sides(people(300, 1, frames=2))
    model = clone(model).fit(people(20, 0))
    alone = model.match(gallery.take([290]), probes.take([270]))
    assert model.match(gallery, probes)[270, 290] == pytest.approx(alone.item(), abs=1e-5)


@pytest.mark.parametrize("preset", [SDA, SDA.paper], ids=["default", "paper"])
def test_an_evaluation_fits_on_training_people_alone(preset, faces, monkeypatch):
    dataset, fitted, adopt = faces[1], [], SDA.adopt
    monkeypatch.setattr(SDA, "adopt", lambda *args: fitted.append(args[1]) or adopt(*args))
    model = preset(frame_size=(32, 32))
    results = evaluate(model, dataset)
    inside = list(fitted)
    assert results["accuracy"].mean() > 0.5

    sets, training = as_sets(dataset), dataset["splits"].to_numpy()[0]
    copies = as_sets(sets.take(training).read(), sets.subjects[training], sets.scenarios[training])
    alone = clone(model).fit(copies).fitted_  # PCA, maps, cohort and the steps taken
    assert any(all(np.array_equal(fit[name], alone[name]) for name in alone) for fit in inside)


@given(
    st.fixed_dictionaries(
        {
            "solver": st.sampled_from(["descent", "closed-form"]),
            "alpha": st.sampled_from([0, 0.5, 1e6]),
            "shrinkage": st.sampled_from([1e-5, 1e-3, 1e6]),
            "tying": st.sampled_from([0, 5, 1e6]),
            "spread_weight": st.sampled_from([0, 5, 1e6]),
            "learning_rate": st.sampled_from([1e-300, 0.5, 1.999]),
            "max_iter": st.sampled_from([0, 100_000]),
            "n_components": st.sampled_from([None, 4, 5000]),
        }
    ),
    st.sampled_from([2, 4, 30]),
)
def test_no_setting_gives_nans_or_a_collapsed_map(params, subjects):
    with inline():
        model = SDA(**params).fit(people(subjects, 0))
        scores = model.match(*sides(people(8, 1)))
    assert np.isfinite(scores).all() and np.isfinite(model.history_["objective"]).all()
    assert np.linalg.matrix_rank(scores, tol=1e-3) >= 3
    if params["solver"] == "descent":
        weights = model.fitted_["maps_0_0"]
        assert effective_rank(weights) > len(weights) / 2


@pytest.mark.parametrize("preset", [SDA, SDA.paper], ids=["default", "paper"])
def test_videos_that_copy_their_stills_and_blank_probes_are_matched(preset):
    stills = list(np.random.default_rng(0).integers(0, 256, (4, 1, 20, 20), np.uint8))
    model = preset().fit(stills * 2, [*"abcd"] * 2, scenario=["still"] * 4 + ["video"] * 4)
    scores = model.match(stills, [*stills, np.zeros((2, 20, 20), np.uint8)])
    assert np.isfinite(scores).all()
    assert scores[:4].argmax(axis=1).tolist() == [0, 1, 2, 3]


def test_each_kind_of_video_can_have_maps_of_its_own():
    def with_a_reversed_camera(sets):
        kinds = zip(sets.read(), sets.scenarios, strict=True)
        arrays = [frames[:, ::-1] if kind == "reversed" else frames for frames, kind in kinds]
        return as_sets(arrays, sets.subjects, sets.scenarios)

    kinds = ("plain", "reversed")
    train, test = (with_a_reversed_camera(people(n, n, kinds=kinds)) for n in (100, 20))
    one, each = SDA(shrinkage=7e-4).fit(train), SDA(per_scenario=True).fit(train)
    gallery, probes = sides(test)
    scores, pooled = each.match(gallery, probes), one.match(gallery, probes)
    for kind in kinds:
        alone = SDA(shrinkage=7e-4).fit(train.take(np.isin(train.scenarios, ["still", kind])))
        mine = probes.scenarios == kind
        np.testing.assert_allclose(scores[mine], alone.match(gallery, probes)[mine], atol=0.1)
    assert np.abs(scores - pooled).max() > 0.3
    arrays = probes.read()
    np.testing.assert_array_equal(each.match(gallery, arrays, scenario=probes.scenarios), scores)
    np.testing.assert_array_equal(each.match(gallery, arrays), pooled)  # of no known kind


def test_fusion_averages_models_and_stills_may_be_larger(faces):
    sets = as_sets(faces[1])
    arrays = [resize(frames, (50, 41)) if len(frames) == 1 else frames for frames in sets.read()]
    sets = as_sets(arrays, sets.subjects, sets.scenarios)
    train, test = sets.take(slice(18)), sets.take(slice(18, None))
    lpq, gabor, both = (
        SDA(descriptor=name, frame_size=None).fit(train) for name in ("lpq", "gabor", "lpq + gabor")
    )
    average = (lpq.match(*sides(test)) + gabor.match(*sides(test))) / 2
    np.testing.assert_allclose(both.match(*sides(test)), average, atol=1e-6)
    assert rank_1(both, test) > 0.5


@pytest.mark.parametrize("preset", [SDA, SDA.paper], ids=["default", "paper"])
def test_workers_and_saving_change_no_bit(preset, client, tmp_path):
    train, test = people(60, 0, kinds="ab"), sides(people(50, 1, kinds="ab"))
    with inline():
        alone = preset(per_scenario=True).fit(train).match(*test)
    model = preset(per_scenario=True).fit(train)
    model.save(tmp_path / "model.zarr")
    loaded = load_model(tmp_path / "model.zarr")
    np.testing.assert_array_equal(loaded.match(*test), alone)
    assert loaded.get_params() == model.get_params() and loaded.history_ == model.history_


def test_grid_points_share_everything_before_the_solver():
    train, known = people(12, 0), {}
    resolve(SDA().plan(train), known)
    before = len(known)
    resolve(SDA(solver="descent", alpha=0.3, n_components=5).plan(train), known)
    assert len(known) == before + 2


@pytest.mark.parametrize(
    ("params", "message"),
    [
        ({"descriptor": "lpq+gabour"}, "Did you mean 'gabor'"),
        ({"solver": "eigen"}, "Unknown solver"),
        ({"learning_rate": 2}, "below 2"),
        ({"alpha": float("nan")}, "alpha must be"),
        ({"shrinkage": 0}, "shrinkage must be at least"),
        ({"tying": 1e40}, "at most"),
        ({"n_components": 0}, "n_components must be"),
        ({"pooling": "max"}, "Unknown pooling"),
    ],
)
def test_bad_parameters_are_named(params, message):
    with pytest.raises(InputError, match=message):
        SDA(**params).fit(people(3, 0))


def test_bad_data_is_named():
    sets = people(3, 0)
    with pytest.raises(InputError, match="scenario is 'still'; 0 have"):
        SDA().fit(sets.read(), sets.subjects)
    rare = replace(sets, scenarios=np.array(["still", "a", "still", "a", "still", "b"]))
    with pytest.raises(InputError, match="kind 'b'"):
        SDA(per_scenario=True).fit(rare)
    with pytest.raises(InputError, match="holds images; expected 24 features"):
        SDA().fit(sets).match([np.zeros((1, 8, 8))], sets)
    with pytest.raises(NotFittedError):
        SDA().match(sets, sets)


def test_the_command_line_trains_identifies_and_evaluates(faces, sfdl, tmp_path):
    store, model = faces[0], tmp_path / "model.zarr"
    assert sfdl("train", store, model, "--method", "sda", "--fold", 0).status == 0
    named = json.loads(sfdl("identify", model, store, "--gallery", store, "--json").out)
    assert np.mean([row["subject"] in row["probe"] for row in named]) > 0.8
    evaluated = sfdl("evaluate", store, "--method", "sda", "--set", "per_scenario=true", "--json")
    assert json.loads(evaluated.out)["mean"] > 0.8


def test_accuracy_on_real_surveillance_video(workload):
    data = workload("chokepoint")
    arrays = np.split(data["frames"], np.cumsum(data["set_size"])[:-1])
    sets, training = as_sets(arrays, data["subject"], data["scenario"]), data["splits"][0]
    assert rank_1(SDA().fit(sets.take(training)), sets.take(~training)) >= 0.9


@pytest.mark.slow
def test_accuracy_on_real_photos(workload):
    data = workload("lfw_s2v")
    arrays = np.split(data["frames"], np.cumsum(data["set_size"])[:-1])
    sets, training = as_sets(arrays, data["subject"], data["scenario"]), data["splits"][0]
    default, paper, nothing = (
        rank_1(model.fit(sets.take(training)), sets.take(~training))
        for model in (SDA(), SDA.paper(), SDA.paper(max_iter=0))
    )
    assert default > 0.57 and paper > nothing + 0.05


@pytest.mark.parametrize(
    ("lengths", "kept"),
    [([900, 5000], [900, 5000]), ([20, 40, 1937, 9999], [20, 25, 969, 5000])],
)
def test_the_closed_form_learns_from_an_evenly_spaced_share_of_long_videos(
    monkeypatch, lengths, kept
):
    rng, count = np.random.default_rng(0), len(lengths)
    stills = list(rng.normal(size=(count, 1, 4)))
    videos = [still + rng.normal(size=(n, 4)) for still, n in zip(stills, lengths, strict=True)]
    fewer = [
        v[(2 * np.arange(n) + 1) * len(v) // (2 * n)] for v, n in zip(videos, kept, strict=True)
    ]

    def maps(videos):
        model, scenario = SDA(shrinkage=0.1), ["still"] * count + ["video"] * count
        return model.fit(stills + videos, [*range(count)] * 2, scenario=scenario).fitted["maps_0_0"]

    found = maps(videos)
    monkeypatch.setattr("sfdl_dask.methods.sda.estimator._ENOUGH_FRAMES", 10**6)
    np.testing.assert_array_equal(found, maps(fewer))
