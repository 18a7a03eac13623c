"""Strangers who share a look that training lacked are not called the same."""

from copy import copy
from functools import cache

import numpy as np
import pytest
from scipy.ndimage import gaussian_filter

from sfdl_dask import SFDL, as_sets, identify, load_model, simulate, verify
from sfdl_dask.baselines import Cosine
from sfdl_dask.decisions.calibration import set_thresholds
from sfdl_dask.decisions.distortions import distorted
from sfdl_dask.kernels.images import resize

FAR, TRAINED, STRANGERS = 0.1, 24, 24
CHANGES = {
    "zoom": lambda frames: resize(frames[:, 2:-2, 2:-2], (48, 48)),
    "blur": lambda frames: gaussian_filter(frames, (0, 0.6, 0.6)),
    "shift": lambda frames: np.roll(frames, 2, axis=1),
    "posterised": lambda frames: frames // 20 * 20 + 10,
}


@cache
def calibrated():
    """A model, and two clips of each stranger."""
    drawn = simulate(
        "memory://alike",
        subjects=TRAINED + STRANGERS,
        clips=2,
        frames=4,
        size=(48, 48),
        overwrite=True,
    )
    sets = as_sets(drawn)
    model = SFDL(max_iter=0, descriptor="texture").fit(sets[: 2 * TRAINED])
    set_thresholds(model, sets[: 2 * TRAINED], far=FAR, pair_far=FAR)
    return model, list(sets[2 * TRAINED :: 2]), list(sets[2 * TRAINED + 1 :: 2])


def verified(model, first, second):
    pairs = np.argwhere(np.ones((STRANGERS, STRANGERS)))
    return verify(model, first + second, np.add(pairs, [0, STRANGERS])), np.equal(*pairs.T)


def without_second_opinion(model):
    known = model.calibration_.verification.model_copy(update={"second_opinion": None})
    bare = copy(model)
    bare.calibration_ = model.calibration_.model_copy(update={"verification": known})
    return bare


@pytest.mark.parametrize("change", CHANGES.values(), ids=CHANGES)
def test_strangers_who_share_a_change_keep_the_rate(change):
    model, *sides = calibrated()
    first, second = (list(map(change, side)) for side in sides)
    before, same = verified(without_second_opinion(model), first, second)
    found, _ = verified(model, first, second)
    assert np.ma.filled(before.accepted, False)[~same].mean() > 2 * FAR
    assert np.ma.filled(found.accepted, False)[~same].mean() < 1.5 * FAR
    assert any("Both sides share" in (reason or "") for reason in found.reasons)

    named = [
        identify(model, second[:i] + second[i + 4 :], gallery=first[i : i + 4], labels=range(4))
        for i in range(0, STRANGERS, 4)
    ]
    assert np.mean([bool(one.accepted) for row in named for one in row]) < 1.5 * FAR


def test_one_changed_set_in_a_large_gallery_draws_no_strangers():
    model, first, second = calibrated()
    drawn = simulate("memory://listed", subjects=40, clips=1, frames=2, size=(48, 48), seed=1)
    gallery = as_sets([CHANGES["shift"](first[0]), *as_sets(drawn)], range(41))
    found = identify(model, list(map(CHANGES["shift"], second[1:])), gallery=gallery)
    assert np.mean([bool(one.accepted) for one in found]) < 1.5 * FAR
    assert np.mean(["Both sides share" in (one.reason or "") for one in found]) > 0.5


def test_familiar_footage_keeps_its_decisions_in_a_saved_model(tmp_path):
    model, first, second = calibrated()
    model.save(tmp_path / "model")
    found, same = verified(load_model(tmp_path / "model"), first, second)
    before, _ = verified(without_second_opinion(model), first, second)
    assert found.reasons == verified(model, first, second)[0].reasons
    accepted, earlier = (np.ma.filled(one.accepted, False)[same] for one in (found, before))
    assert accepted.mean() > 0.7 * earlier.mean() > 0.6
    assert np.ma.getmaskarray(found.accepted).mean() < 0.1


def in_dark_glasses(frames):
    down, across = np.indices(frames.shape[1:]) / 31.5 - 1
    shaded = frames * np.where(np.hypot(down + 0.45, abs(across) - 0.42) < 0.25, 0.4, 1)
    return shaded.astype(np.uint8)[..., None].repeat(3, axis=3)


def test_a_network_s_weak_matches_need_a_second_opinion(workload, networks, tmp_path):
    data = workload("lfw_sets")
    sets = as_sets(np.split(data["frames"], np.cumsum(data["set_size"])[:-1]), data["subject"])
    people = np.unique(sets.subjects)
    albums = [sets.take(sets.subjects == person)[:2] for person in people[:54]]
    training = as_sets([one for own in albums[:30] for one in own], people[:30].repeat(2))
    model = SFDL(descriptor="sface").fit(training)
    set_thresholds(model, training, far=0.05, pair_far=0.05)
    model.save(tmp_path / "model")
    model = load_model(tmp_path / "model")
    first, second = ([in_dark_glasses(own.read()[i]) for own in albums[30:]] for i in (0, 1))

    before, same = verified(without_second_opinion(model), first, second)
    accepted = np.ma.filled(verified(model, first, second)[0].accepted, False)
    assert np.ma.filled(before.accepted, False)[~same].mean() > 0.2
    assert accepted[~same].mean() < 0.075 and accepted[same].mean() > 0.85

    named = identify(model, second, gallery=first[:8], labels=range(8))
    assert sum(bool(one.accepted) for one in named[8:]) <= 1
    assert sum(bool(one.accepted) and one.subject == i for i, one in enumerate(named[:8])) >= 6


def test_a_network_s_plain_cosine_holds_no_opinion_of_its_people(networks):
    faces = list(np.random.default_rng(0).integers(0, 256, (5, 1, 112, 112), np.uint8))
    model = Cosine(descriptor="sface").fit(faces, range(5))
    set_thresholds(model, as_sets(faces, range(5)), far=0.2)
    assert model.calibration_.open_set.second_opinion is None


@pytest.mark.parametrize("level", [0, 255, 60_000])
def test_flat_and_deep_frames_are_distorted_into_levels(level):
    frames = np.full((2, 48, 48), level, np.float32)
    for number in range(24):
        found = distorted(frames, number)
        assert found.shape == frames.shape and 0 <= found.min() <= found.max() <= 255
