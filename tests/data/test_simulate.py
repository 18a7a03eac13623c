import numpy as np
from media import assert_same_sets, contents

from sfdl_dask import simulate
from sfdl_dask.data.store.dataset import experiment_of


def test_the_seed_decides_the_clips(tmp_path):
    small = {"subjects": 2, "clips": 2, "frames": 4}
    first, again, other = (
        contents(simulate(tmp_path / str(i), seed=seed, **small))
        for i, seed in enumerate((0, 0, 1))
    )
    assert_same_sets(again, first)
    assert not np.array_equal(other["person000/0"][0], first["person000/0"][0])


def test_people_can_be_told_apart_across_clips(tmp_path):
    sets = simulate(tmp_path / "s")
    means = np.array([frames.mean(axis=0).ravel() for frames in contents(sets).values()])
    train, test = experiment_of(sets).splits["0"]
    nearest = np.corrcoef(means - means.mean(axis=0))[test][:, train].argmax(axis=1)
    assert (sets.subject.values[train][nearest] == sets.subject.values[test]).mean() > 0.7


def test_splits_with_stills_share_no_subject(tmp_path):
    sets = simulate(tmp_path / "s", subjects=4, clips=2, frames=4, stills=True, size=(20, 16))
    assert sets.set_size[sets.scenario == "still"].values.tolist() == [1] * 4
    for train, test in experiment_of(sets).splits.values():
        assert len(set(sets.subject.values[train]) - set(sets.subject.values[test])) == 2
