from dataclasses import replace
from itertools import combinations

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scripted_methods import people

from sfdl_dask import InputError
from sfdl_dask.data.inputs import as_sets
from sfdl_dask.data.sets import join
from sfdl_dask.evaluation.protocols.conditions import Conditions
from sfdl_dask.evaluation.protocols.design import Design
from sfdl_dask.evaluation.protocols.pairs import draw_pairs


def counts(sets):
    return np.unique(sets.subjects, return_counts=True)[1].tolist()


def names(*groups):
    return {name for sets in groups for name in sets.names.tolist()}


def subjects(*groups):
    return {subject for sets in groups for subject in sets.subjects.tolist()}


def frames(sets):
    return {frame.tobytes() for array in sets.read() for frame in array}


def held_out(trial):
    fields = ("probes", "gallery", "test_sets")
    return join([getattr(trial, field) for field in fields if hasattr(trial, field)])


def all_of(trial):
    return join([trial.train, held_out(trial), getattr(trial, "calibration_sets", trial.train)])


@pytest.mark.parametrize("protocol", ["honda", "mobo"])
def test_one_training_video_a_person_in_ten_draws(protocol):
    design = Design.of(people([1, 2, 3, 5, 4]), protocol=protocol)
    assert len({trial.key for trial in design.trials}) == 10
    for trial in design.trials:
        assert counts(trial.train) == [1] * 5
        assert counts(trial.probes) == [1, 2, 4, 3]


@given(st.lists(st.integers(9, 60), min_size=2, max_size=3))
def test_ytc_has_three_and_six_clips_with_the_least_overlap(clips):
    sets = people(clips, frames=1)
    design, uses = Design.of(sets, protocol="ytc"), np.zeros(len(sets), int)
    assert len(design.trials) == 5 and not design.departures
    for trial in design.trials:
        assert set(counts(trial.train)) == {3} and set(counts(trial.probes)) == {6}
        uses += np.isin(sets.names, list(names(trial.train, trial.probes)))
    for subject in subjects(sets):
        assert np.ptp(uses[sets.subjects == subject]) <= 1


@given(st.lists(st.integers(2, 7), min_size=3, max_size=6), st.integers(2, 5))
def test_kfold_tests_every_set_once_on_trained_people(clips, n_folds):
    sets = people(clips, frames=1)
    trials = Design.of(sets, protocol="kfold", n_folds=n_folds).trials
    assert sorted(n for trial in trials for n in trial.probes.names) == sorted(sets.names)
    assert all(subjects(trial.train) == subjects(sets) for trial in trials)


def test_cox_trains_on_300_people_and_enrols_the_others_stills():
    design = Design.of(people([2] * 1000, stills=True, frames=1), protocol="cox-s2v")
    (trial,) = design.trials
    assert (len(subjects(trial.train)), len(trial.gallery), len(trial.probes)) == (300, 700, 1400)
    assert set(trial.gallery.scenarios) == {"still"} and "still" not in trial.probes.scenarios
    assert "not the official one" in design.departures[0]


def test_listed_training_subjects():
    sets = people([2] * 6, stills=True)
    design = Design.of(sets, train_subjects=["p001", "p004"])
    assert subjects(design.trial(0).train) == {"p001", "p004"} and not design.departures
    with pytest.raises(InputError, match="such as 'nobody'"):
        Design.of(sets, train_subjects=["p001", "nobody"])


def test_ytf_reads_the_real_list_into_ten_folds(shared):
    lists = shared / "data/protocols"
    videos = np.array((lists / "ytf_video_names.txt").read_text().split())
    sets = as_sets(np.arange(len(videos)).reshape(-1, 1, 1), [v.split("/")[0] for v in videos])
    design = Design.of(replace(sets, names=videos), protocol="ytf", pairs=lists / "ytf_splits.txt")
    folds = [subjects(trial.test_sets) for trial in design.trials]
    assert len(folds) == 10
    for i, trial in enumerate(design.trials):
        assert (trial.pairs.same.sum(), len(trial.pairs), len(trial.calibration)) == (
            250,
            500,
            1500,
        )
        after = [folds[(i + step) % 10] for step in range(1, 10)]
        assert subjects(trial.calibration_sets) == set().union(*after[:3])
        assert subjects(trial.train) == set().union(*after[3:])


@pytest.mark.parametrize("noise", ["none", "ntt"])
@pytest.mark.parametrize("protocol", ["honda", "ytc", "kfold"])
def test_no_test_frame_is_in_training_or_validation(protocol, noise):
    for trial in Design.of(people([4, 10, 3, 2]), protocol=protocol).trials:
        inner = trial.validation(np.random.default_rng(0))
        trial, inner, test = (
            *(Conditions.of(noise=noise).apply(t, 0) for t in (trial, inner)),
            trial.probes,
        )
        assert frames(trial.probes) == frames(test)
        assert not frames(test) & frames(join([trial.train, all_of(inner)]))
        assert not frames(inner.train) & frames(inner.probes)


@pytest.mark.parametrize("protocol", ["cox-s2v", "cox-face-db", "subject-kfold", "ytf"])
def test_no_test_subject_is_in_training_calibration_or_validation(protocol):
    for trial in Design.of(people([3] * 30, stills=True), protocol=protocol).trials:
        inner = trial.validation(np.random.default_rng(0))
        assert not subjects(held_out(trial)) & subjects(all_of(inner))
        for one in (trial, inner):
            parts = [one.train, held_out(one), *filter(None, [getattr(one, "calibration_sets", 0)])]
            assert not any(subjects(a) & subjects(b) for a, b in combinations(parts, 2))


def write_pairs(path, sets, pairs):
    path.write_text("first,second\n" + "".join(f"{a},{b}\n" for a, b in sets.names[pairs.sets]))
    return path


def test_a_list_without_folds_trains_on_the_other_people(tmp_path):
    sets, rng = people([3] * 16), np.random.default_rng(0)
    listed = draw_pairs(sets, np.arange(12), 9, 9, rng)
    (trial,) = Design.of(sets, pairs=write_pairs(tmp_path / "pairs.csv", sets, listed)).trials
    np.testing.assert_array_equal(trial.pairs.same, listed.same)
    inner = trial.validation(rng)
    assert not subjects(trial.test_sets) & subjects(trial.train, trial.calibration_sets)
    assert not subjects(inner.test_sets) & subjects(inner.train, inner.calibration_sets)
    assert not subjects(trial.test_sets) & subjects(inner.test_sets)


def test_labels_that_contradict_the_subjects_are_used_and_counted(tmp_path):
    (path := tmp_path / "pairs.csv").write_text("first,second,same\n0,1,0\n0,2,1\n0,3,1\n1,4,0")
    design = Design.of(people([3] * 16), pairs=path)
    assert design.trial(0).pairs.same.tolist() == [False, True, True, False]
    assert "The labels of 2 pairs contradict" in design.departures[0]


def test_a_list_that_covers_everybody_keeps_test_sets_out_and_says_so(tmp_path):
    sets = people([8] * 9)
    listed = draw_pairs(sets, np.arange(len(sets)), 60, 60, np.random.default_rng(0))
    design = Design.of(sets, pairs=write_pairs(tmp_path / "pairs.csv", sets, listed))
    assert sum(len(trial.pairs) for trial in design.trials) == 120
    assert any("training sees their other sets" in text for text in design.departures)
    for trial in design.trials:
        assert not names(trial.test_sets) & names(trial.train, trial.calibration_sets)


@given(st.lists(st.integers(1, 4), min_size=1, max_size=5))
def test_drawing_enough_pairs_gives_each_once(clips):
    sets, rng = people(clips, frames=1), np.random.default_rng(0)
    sets = sets.take(rng.permutation(len(sets)))
    pairs = draw_pairs(sets, np.arange(len(sets)), 999, 999, rng)
    assert sorted(map(tuple, np.sort(pairs.sets))) == list(combinations(range(len(sets)), 2))
    np.testing.assert_array_equal(pairs.same, np.equal(*sets.subjects[pairs.sets.T]))


def test_a_copy_of_a_training_set_is_never_tested():
    sets = people([3, 3])
    design = Design.of(join([sets, sets.take([0])]), protocol="honda")
    assert not any(frames(trial.train) & frames(trial.probes) for trial in design.trials)
    assert "left out" in design.departures[0]


def test_a_copy_of_a_gallery_set_is_no_probe():
    sets = people([2] * 8, stills=True)
    copies = replace(sets.take(sets.scenarios == "still"), scenarios=np.full(8, "video1"))
    design = Design.of(join([sets, copies]), protocol="cox-s2v")
    assert counts(design.trial(0).probes) == [2] * 6
    assert "equal a gallery set's are left out" in design.departures[-1]


@pytest.mark.parametrize("listed", [False, True])
def test_a_copy_of_a_test_set_under_another_name_neither_trains_nor_calibrates(listed, tmp_path):
    sets = people([3] * 24)
    twins = replace(sets, names=sets.names + "b", subjects=sets.subjects + "b")
    pairs = draw_pairs(sets, np.arange(12), 9, 9, np.random.default_rng(0))
    path = write_pairs(tmp_path / "pairs.csv", sets, pairs) if listed else None
    design = Design.of(join([sets, twins]), protocol="ytf", pairs=path)
    for trial in design.trials:
        assert not frames(trial.test_sets) & frames(join([trial.train, trial.calibration_sets]))
    assert listed or "neither train nor set the threshold" in design.departures[-1]


def test_pairs_of_unknown_people_cannot_be_kept_from_training_and_say_so(tmp_path):
    sets = people([3] * 16)
    sets.subjects[:2] = ""
    (path := tmp_path / "pairs.csv").write_text("first,second,same\n0,1,1\n0,3,0")
    assert "training may see their people" in Design.of(sets, pairs=path).departures[-1]


@pytest.mark.parametrize("protocol", ["honda", "ytc", "ytf", "cox-s2v", "kfold", "subject-kfold"])
def test_the_seed_alone_decides_the_folds(protocol):
    def folds(seed):
        return [t.key for t in Design.of(people([4] * 12), protocol=protocol, seed=seed).trials]

    assert folds(1) == folds(1) != folds(2)


@pytest.mark.parametrize(
    ("noise", "in_train", "in_test"), [("NTR", 3, 0), ("nte", 0, 3), ("ntt", 3, 3)]
)
def test_noise_adds_one_frame_of_every_other_subject(noise, in_train, in_test):
    sets = people([4] * 4)
    owner = {
        f.tobytes(): s for s, array in zip(sets.subjects, sets.read(), strict=True) for f in array
    }
    trial = Conditions.of(noise=noise).apply(
        Design.of(sets, protocol="kfold", n_folds=2).trial(0), 0
    )
    for side, extra in ((trial.train, in_train), (trial.probes, in_test)):
        assert set(side.sizes) == {6 + extra}
        for subject, array in zip(side.subjects, side.read(), strict=True):
            others = {owner[frame.tobytes()] for frame in array} - {subject}
            assert (len(array), len(others)) == (6 + extra, extra)


def test_a_cap_takes_nested_random_frames_and_leaves_short_sets_alone():
    trial = Design.of(people([4] * 3), protocol="kfold").trial(0)
    two, four, many = (Conditions(max_frames=n).apply(trial, 0) for n in (2, 4, 50))
    assert set(all_of(two).sizes) == {2} and many.key == trial.key
    assert frames(all_of(two)) < frames(all_of(four)) < frames(all_of(trial))


@pytest.mark.parametrize(
    ("clips", "options", "message"),
    [
        ([3, 3], {"protocol": "ytcc"}, "Did you mean 'ytc'"),
        ([3, 3], {"protocol": "stored"}, "no stored splits"),
        ([3, 3], {"protocol": "pairs"}, "--pairs"),
        ([3, 3], {"protocol": "ytf"}, "2 such people"),
        ([3, 3], {"protocol": "subject-kfold"}, "there are 2"),
        ([3, 3], {"protocol": "ytc", "pairs": "pairs.csv"}, "not ytc"),
        ([1, 1], {"protocol": "honda"}, "two sets or more"),
        ([3, 3], {"protocol": "honda", "n_folds": 10**9}, "the limit is 1,000"),
        ([3, 3], {"seed": 2**64}, "seed must be below"),
        ([1, 1], {}, "two sets or more"),
    ],
)
def test_what_cannot_be_evaluated_says_why(clips, options, message):
    with pytest.raises(InputError, match=message):
        Design.of(people(clips), **options)
