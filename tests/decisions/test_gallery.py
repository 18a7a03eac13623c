"""Enrolling and forgetting people, and telling them from strangers."""

import json
import subprocess
import sys
from copy import copy
from functools import partial

import numpy as np
import pytest
from PIL import Image

from sfdl_dask import (
    SDA,
    SFDL,
    InputError,
    calibrate_on_strangers,
    calibrate_open_set,
    identify,
    load_model,
    simulate,
)
from sfdl_dask.data.inputs import as_sets
from sfdl_dask.data.store import commit as records
from sfdl_dask.evaluation.protocols.open_set import open_set
from sfdl_dask.evaluation.protocols.trials import Identification, Matching

KINDS = {
    "default": SFDL,
    "paper": SFDL.paper,
    "eq7": partial(SFDL, objective="paper"),
    "narrow": partial(SFDL, n_components=20),
    "narrow eq7": partial(SFDL, n_components=40, objective="paper"),
}
each_kind = pytest.mark.parametrize("make", KINDS.values(), ids=KINDS)
SMALL = ("--set=n_components=40", "--set=descriptor=pixels", "--set=max_iter=2")


def crowd(subjects, sets=2, frames=6, first=0, seed=0, noise=0.5):
    """A person's mean depends on their number alone. Their first set is a still."""
    numbers = np.repeat(np.arange(first, first + subjects), sets)
    means = np.array([np.random.default_rng(n).normal(size=(1, 48)) for n in numbers])
    rng = np.random.default_rng([seed, first, 1])
    arrays = means + noise * rng.normal(size=(len(numbers), frames, 48))
    return as_sets(arrays, numbers, np.where(np.arange(len(numbers)) % sets, "video", "still"))


@each_kind
def test_enrolled_people_are_named_and_w_and_the_others_stay(make):
    model = make(n_atoms=3).fit(crowd(12, first=4))
    projection, atoms = model.projection_.copy(), np.concatenate(model.dictionaries_)
    model.enroll(crowd(4)).enroll(crowd(2, first=16))
    assert model.classes_.tolist() == list(range(18))
    assert model.score(crowd(18, seed=1)) == 1
    np.testing.assert_array_equal(model.projection_, projection)
    np.testing.assert_array_equal(np.concatenate(model.dictionaries_[4:16]), atoms)


@each_kind
def test_enrolling_a_known_person_adds_to_what_is_known(make):
    model, disguised = make(n_atoms=4).fit(crowd(8)), crowd(1, first=99)
    assert model.predict(disguised)[0] != 2
    model.enroll(disguised, ["2", "2"])
    assert model.predict(crowd(1, first=99, seed=1)).tolist() == [2, 2]
    assert model.score(crowd(8, seed=1)) == 1


@each_kind
def test_forgetting_removes_one_persons_rows_and_leaves_the_others(make):
    model = make(n_atoms=3).fit(crowd(5))
    before, probes = copy(model), crowd(5, seed=1)
    model.forget(2)
    assert model.classes_.tolist() == [0, 1, 3, 4]
    for name, array in before.fitted.items():
        if name in ("atoms", "bases", "exemplars"):
            size = len(array) // 5
            gone = slice(2 * size, 3 * size)
            np.testing.assert_array_equal(model.fitted[name], np.delete(array, gone, axis=0))
    assert model.score(probes.take(probes.subjects != 2)) == 1


def test_newcomers_are_told_apart_by_what_w_drops_until_they_are_forgotten(tmp_path):
    model, probes = SFDL(n_components=4, whitening=10).fit(crowd(4, sets=6)), crowd(30, seed=1)
    trained = model.decision_function(probes)
    model.enroll(crowd(26, first=4)).save(tmp_path / "m")
    model = load_model(tmp_path / "m")
    np.testing.assert_allclose(model.decision_function(probes)[:, :4], trained, atol=1e-6)
    assert model.score(probes) > 0.95
    assert np.mean(model.signatures(probes).argmax(axis=1) == probes.subjects) > 0.9
    assert copy(model).enroll(crowd(30, seed=2)).score(probes) > 0.95
    blind = copy(model)
    blind.fitted_ = model.fitted | {"remainder_gains": 0 * model.fitted["remainder_gains"]}
    assert blind.score(probes) < 0.6
    for subject in range(4, 30):
        model.forget(subject)
    model.save(tmp_path / "m", overwrite=True)
    model = load_model(tmp_path / "m")
    assert not len(model.fitted["remainders"])
    np.testing.assert_allclose(model.decision_function(probes), trained, atol=1e-6)


def test_newcomers_do_not_take_over_a_model_of_two_real_people(workload):
    data = workload("lfw_sets")
    sets = as_sets(np.split(data["frames"], np.cumsum(data["set_size"])[:-1]), data["subject"])
    person, training = np.arange(len(sets)) // 5, data["splits"][0]
    for first in (0, 4, 8):
        model = SFDL().fit(sets.take(training & np.isin(person - first, (0, 1))))
        model.enroll(sets.take(training & np.isin(person - first, (2, 3))))
        assert model.score(sets.take(~training & np.isin(person - first, range(4)))) == 1


def test_refused_changes_leave_the_model_as_it_was():
    model = SFDL().fit(crowd(2))
    fitted, frames = model.fitted, [np.ones((2, 48))]
    for change, message in [
        (lambda: model.enroll(frames), "Give labels"),
        (lambda: model.enroll(frames, ["ada"]), "labels are int"),
        (lambda: model.enroll(frames, [2.5]), "labels are int"),
        (lambda: model.enroll([np.ones((2, 7))], [5]), "holds 7 features"),
        (lambda: model.forget("ada"), "ada"),
    ]:
        with pytest.raises(InputError, match=message):
            change()
    assert model.fitted is fitted and model.classes_.tolist() == [0, 1]
    with pytest.raises(InputError, match="last subject"):
        model.forget(0).forget(1)


@pytest.fixture(scope="module")
def calibrated():
    model, known = SFDL(n_atoms=3, max_iter=3), crowd(150, noise=1)
    calibrate_open_set(model.fit(known), known, far=0.1)
    return model


def accepted(found):
    return np.mean([one.accepted for one in found])


@pytest.mark.parametrize("frames", [1, 3, 6])
def test_strangers_get_a_name_within_the_rate_whatever_their_length(calibrated, frames):
    strangers = crowd(600, sets=1, frames=frames, first=1000, noise=1)
    assert 0.04 <= accepted(identify(calibrated, strangers)) <= 0.15


def test_known_people_are_accepted_and_candidates_ranked(calibrated):
    probes = crowd(40, seed=1, noise=1)
    found, scores = identify(calibrated, probes, top=3), calibrated.decision_function(probes)
    assert accepted(found) > 0.9
    for one, row in zip(found, scores, strict=True):
        assert one.candidates == sorted(enumerate(row), key=lambda pair: -pair[1])[:3]
        assert one.accepted == (one.score > one.threshold)


@pytest.mark.parametrize("make", [SFDL, SDA])
@pytest.mark.parametrize("size", [5, 400])  # the larger needs rarer scores than were seen
def test_the_rate_holds_for_galleries_of_any_size(make, size):
    model, known = make(), crowd(80)
    calibrate_open_set(model.fit(known), known, far=0.1)
    gallery, strangers = (crowd(n, sets=1, first=at) for n, at in ((size, 200), (500, 1000)))
    assert accepted(identify(model, strangers, gallery=gallery)) <= 0.15
    assert accepted(identify(model, crowd(5, first=200, seed=1), gallery=gallery)) >= 0.8


def test_too_few_subjects_are_told_the_lowest_rate():
    known = crowd(11)
    model = SFDL(max_iter=0).fit(known)
    with pytest.raises(InputError, match=r"lowest rate that they support is 0\.0834"):
        calibrate_open_set(model, known, far=0.08)
    assert identify(model, known)[0].accepted is None
    calibrate_open_set(model, known, far=0.0834)
    with pytest.raises(InputError, match="training sets"):
        calibrate_open_set(model, crowd(12), far=0.2)
    with pytest.raises(InputError, match="is no stranger"):
        calibrate_on_strangers(model, crowd(9, first=10), far=0.2)


def test_a_change_of_people_drops_the_threshold_until_it_is_renewed(calibrated):
    strangers = crowd(400, sets=1, first=1000, noise=1)
    assert identify(copy(calibrated).forget(3), strangers.take([0]))[0].accepted is None
    model = copy(calibrated).enroll(crowd(5, first=150, noise=1))
    assert identify(model, strangers.take([0]))[0].accepted is None
    calibrate_on_strangers(model, crowd(200, sets=1, first=2000, noise=1), far=0.1)
    assert 0.04 < accepted(identify(model, strangers)) < 0.16


@pytest.mark.parametrize("matching", [False, True])
def test_an_open_set_trial_keeps_its_strangers_from_the_model(matching):
    rng, known = np.random.default_rng(0), crowd(30)
    closed = Identification(known, crowd(30, seed=1))
    trial = open_set(Matching.of(known, crowd(30, first=50), rng) if matching else closed, 0.2, rng)
    enrolled = (trial.gallery if matching else trial.train).subjects
    stranger = ~np.isin(trial.probes.subjects, enrolled)
    metrics, items, *_ = trial.test(SFDL(n_atoms=3).fit(trial.train))
    right = items["accepted"] & (items["predicted"] == items["subject"])
    assert stranger.mean() == 0.2 and metrics["accuracy"] == right[~stranger].mean() > 0.9
    assert metrics["false_accept_rate"] == items["accepted"][stranger].mean() < 0.6


@pytest.fixture
def folders(tmp_path, sfdl):
    """A model of six people, and subject/set/frame trees of two more and of five strangers."""
    sets = as_sets(simulate(tmp_path / "all.zarr", subjects=13, clips=2, frames=6))
    number = np.unique(sets.subjects, return_inverse=True)[1]
    for i, frames in enumerate(sets.read()):
        group = ["known", "new", "strangers"][np.digitize(number[i], [6, 8])]
        (folder := tmp_path / group / f"p{number[i]}" / f"take{i % 2}").mkdir(parents=True)
        for j, frame in enumerate(frames):
            Image.fromarray(frame).save(folder / f"{j}.png")
    sfdl("ingest", tmp_path / "known", tmp_path / "known.zarr")
    assert sfdl("train", tmp_path / "known.zarr", tmp_path / "m", *SMALL, "--far=0.2").status == 0
    return tmp_path


def test_the_commands_keep_a_gallery(folders, sfdl):
    model, probe = folders / "m", folders / "new/p6/take0"

    def answer(*more):
        return json.loads(sfdl("identify", model, probe, "--json", *more).out)[0]

    first = answer("--top=3")
    assert first["accepted"] is (first["score"] > first["threshold"])
    assert [len(first["candidates"]), first["candidates"][0]["subject"]] == [3, first["subject"]]
    assert "dropped" in sfdl("enroll", model, folders / "new").err
    assert (answer()["subject"], answer()["accepted"]) == ("p6", None)
    assert "nearest only" in sfdl("identify", model, probe).out
    assert sfdl("enroll", model, "--far=0.2", "--strangers", folders / "strangers").status == 0
    assert answer()["accepted"] is True and "match" in sfdl("identify", model, probe).out

    other = folders / "other"
    assert sfdl("enroll", model, probe, "--forget=p6", "--subject=Zoë", "--out", other).status == 0
    assert "p6" in load_model(model).classes_ and "p6" not in load_model(other).classes_
    assert identify(load_model(other), folders / "all.zarr")[12].subject == "Zoë"

    for args, message in [
        (("enroll", model), "SOURCE"),
        (("enroll", model, probe), "differ only by number"),
        (("enroll", model, "--forget=p0", "--forget=nobody"), "nobody"),
        (("enroll", model, "--forget=p0", "--out", other), "--overwrite"),
        (("enroll", model, "--forget=p0", "--far=0.2"), "go together"),
        (("train", folders / "known.zarr", folders / "x", "--far=0.1"), "support is 0.1429"),
    ]:
        refused = sfdl(*args)
        assert refused.status == 2 and message in refused.err
    assert len(load_model(model).classes_) == 8


def test_a_failed_save_leaves_the_old_model(folders, sfdl, monkeypatch):
    def fail(*_, **__):
        raise InputError("The disk is full.")

    monkeypatch.setattr(records, "write_array", fail)
    assert sfdl("enroll", folders / "m", "--forget=p0").status == 2
    assert "p0" in load_model(folders / "m").classes_


def test_changes_made_at_the_same_time_all_count(folders):
    command = [sys.executable, "-m", "sfdl_dask", "enroll", folders / "m"]
    running = [subprocess.Popen([*command, f"--forget=p{i}"]) for i in range(3)]
    assert [process.wait() for process in running] == [0, 0, 0]
    assert load_model(folders / "m").classes_.tolist() == ["p3", "p4", "p5"]
