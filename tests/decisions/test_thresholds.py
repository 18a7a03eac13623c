"""A false accept rate that is asked for is the one obtained, on simulated embeddings."""

import json
import re
from functools import cache
from pathlib import Path

import numpy as np
import pytest
from hypothesis import HealthCheck, given, settings
from hypothesis import strategies as st
from scipy.stats import norm

from sfdl_dask import as_sets, identify, ingest, load_model, verify
from sfdl_dask.baselines import Cosine
from sfdl_dask.decisions.calibration import set_thresholds
from sfdl_dask.decisions.thresholds import exceeded_by, look_up
from sfdl_dask.methods.calibration import Grid

SAMPLES, FAR = Path(__file__).parents[1] / "samples", 0.1


def people(first, count, frames, seed=0):
    """Faces differ in few directions, so long sets of two people score higher than short ones."""
    faces = np.random.default_rng(0).normal(size=(4000, 1, 96)) * (np.arange(96) < 24)
    noise = np.random.default_rng([first, frames, seed]).normal(size=(count, frames, 96))
    return faces[first : first + count] + 0.6 * noise


@cache
def calibrated():
    sets = as_sets([*people(0, 60, 4), *people(0, 60, 4, 1)], [*range(60)] * 2)
    model = Cosine(pooling="mean").fit(sets)
    set_thresholds(model, sets, far=FAR, pair_far=FAR)
    return model


@pytest.mark.parametrize("sides", [(1, 1), (16, 1), (3, 6), (16, 16)])
@pytest.mark.parametrize("size", [1, 10, 100, 1000])
def test_the_rate_follows_both_lengths_and_the_size_of_the_gallery(sides, size):
    strangers, wrong, right = as_sets(people(3000, 300, sides[0])), [], []
    for first in range(100, 100 + 4 * size, size) if size < 1000 else [100]:
        gallery = as_sets(people(first, size, sides[1]), range(size))
        wrong += [one.accepted for one in identify(calibrated(), strangers, gallery=gallery)]
        known = identify(calibrated(), people(first, min(size, 20), sides[0], 1), gallery=gallery)
        right += [one.accepted and one.subject == i for i, one in enumerate(known)]
    assert FAR / 5 < np.mean(wrong) < 1.5 * FAR
    assert np.mean(right) > (0.9 if min(sides) > 1 else 0.25)


@pytest.mark.parametrize("sides", [(1, 1), (1, 16), (8, 8), (16, 16)])
def test_pairs_keep_the_rate_at_any_length(sides, tmp_path):
    calibrated().save(tmp_path / "model")
    sets = [*people(100, 500, sides[0]), *people(600, 500, sides[1])]
    pairs = np.arange(1000).reshape(2, -1).T
    found = verify(load_model(tmp_path / "model"), sets, pairs)
    assert FAR / 2 < found.accepted.mean() < 1.5 * FAR
    assert found.thresholds == verify(calibrated(), sets, pairs[:, ::-1]).thresholds


def test_a_stock_threshold_rises_among_many_people(monkeypatch):
    monkeypatch.setattr(Cosine, "stock_threshold_", 0.363)
    faces = np.random.default_rng(0).normal(size=(1500, 1, 64))  # about as alike as SFace's
    model, strangers = Cosine().fit(faces[:40], range(40)), faces[1000:]
    assert identify(model, strangers[:1])[0].threshold == 0.363
    for found in (
        identify(model, strangers, gallery=faces[:1000], labels=range(1000)),
        identify(Cosine().fit(faces[:1000], range(1000)), strangers),
    ):
        assert np.mean([one.score > 0.363 for one in found]) > 0.5
        assert np.mean([one.accepted for one in found]) < 0.1


def test_frames_that_repeat_count_once():
    photos = people(100, 5, 2)
    short, long = (identify(calibrated(), sets) for sets in (photos, photos.repeat(32, axis=1)))
    varied = identify(calibrated(), people(100, 5, 64))
    assert [one.threshold for one in long] == pytest.approx([one.threshold for one in short])
    assert varied[0].threshold > long[0].threshold + 0.05


def test_a_gallery_that_shares_a_room_with_the_probes_keeps_the_rate():
    room = 0.7 * (np.arange(96) >= 24)
    gallery, strangers = people(100, 200, 4) + room, people(1000, 400, 4) + room
    found = identify(calibrated(), strangers, gallery=gallery, labels=range(200))
    assert FAR / 3 < np.mean([one.accepted for one in found]) < 1.5 * FAR


@pytest.mark.parametrize("count", [8, 40, 400])
def test_a_level_from_few_scores_holds_on_average(count):
    draws = np.random.default_rng(count).normal(size=(500, count))
    levels = [exceeded_by(FAR, scores, count, maxima=True) for scores in draws]
    assert FAR / 1.5 < norm.sf(levels).mean() < 1.5 * FAR


@pytest.mark.parametrize("rate", [0.005, 0.001])
def test_a_level_beyond_the_highest_score_holds_on_average(rate):
    draws = np.random.default_rng(0).exponential(size=(1000, 100))
    levels = np.array([exceeded_by(rate, scores, 100, maxima=False) for scores in draws])
    assert rate / 1.5 < np.exp(-levels).mean() < 1.25 * rate


def test_thresholds_between_and_beyond_the_measured_lengths():
    grid = Grid(lengths=np.array([1.0, 4]), thresholds=np.array([[1.0, 3], [4, 3.5]]))
    assert look_up(grid, 1, np.array([1, 2, 4, 16])) == pytest.approx([1, 2, 3, 5])
    assert look_up(grid, 2**0.5, np.array([1])) == pytest.approx([2.5])
    assert 3.2 < look_up(grid, 2, np.array([64]))[0] < 3.5  # a falling one levels off


@settings(max_examples=10, deadline=None, suppress_health_check=list(HealthCheck), derandomize=True)
@given(
    counts=st.lists(st.integers(1, 3), min_size=4, max_size=14),
    frames=st.integers(1, 5),
    option=st.sampled_from(["--far", "--pair-far"]),
    method=st.sampled_from(["sfdl", "cosine", "cdl"]),
)
def test_the_rate_that_a_refusal_offers_is_accepted(
    sfdl, tmp_path_factory, counts, frames, option, method
):
    folder, labels = tmp_path_factory.mktemp("rates"), np.repeat(range(len(counts)), counts)
    ingest(list(people(0, len(labels), frames)[..., :8]), folder / "store", labels=labels)
    train = ("train", folder / "store", folder / "model", "--method", method, option)
    refused = sfdl(*train, 1e-5)
    offered = re.search(r"support is (\S+)\. ", refused.err)[1]
    assert refused.status == 2 and sfdl(*train, 0.98 * float(offered) - 1e-4).status == 2
    assert sfdl(*train, offered).status == 0
    assert verify(load_model(folder / "model"), folder / "store", [(0, 1)]).accepted is not None


@pytest.mark.parametrize(("version", "name"), [(1, "thresholds"), (1, "sild"), (2, "thresholds")])
def test_released_models_make_their_released_decisions(version, name, tmp_path):
    folder = SAMPLES / f"models-format-{version}"
    expected = json.loads((folder / "calibrated.json").read_text())
    whole = np.load(folder / "calibrated-probes.npy")
    probes = [frames[:length] for frames, length in zip(whole, expected["lengths"], strict=True)]
    gallery = as_sets(whole[::3, 3:], range(len(whole) // 3))
    load_model(folder / name).save(tmp_path / "again")
    for model in map(load_model, (folder / name, tmp_path / "again")):
        scores, same = verify(model, probes, [(i, i + 1) for i in range(len(probes) - 1)])
        np.testing.assert_allclose(scores, expected[name]["scores"], atol=1e-5)
        assert same.tolist() == expected[name]["same"]
        for use, among in (("own", None), ("gallery", gallery)):
            for one, row in zip(
                identify(model, probes, gallery=among), expected[name][use], strict=True
            ):
                assert [one.subject, one.accepted, one.threshold] == pytest.approx(row)
