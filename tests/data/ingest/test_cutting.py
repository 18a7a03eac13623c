import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from media import assert_same_sets, contents, pattern, save, write_tree, write_video
from sklearn.model_selection import StratifiedKFold

from sfdl_dask import InputError, ingest
from sfdl_dask.data.ingest.lists import read_pairs
from sfdl_dask.data.store.dataset import experiment_of

PHOTOS = np.array([pattern(n) for n in range(10)])
LABELS = ["ann", "bob"] * 3 + ["ann"] * 4
IN_THREES = {
    "ann/0": PHOTOS[[0, 2, 4]],
    "ann/1": PHOTOS[6:9],
    "ann/2": PHOTOS[9:],
    "bob/0": PHOTOS[[1, 3, 5]],
}


def albums(root):
    for n, (photo, label) in enumerate(zip(PHOTOS, LABELS, strict=True)):
        save(root / label / f"{label}_{n + 1:04}.png", photo)
    return root


def manifest(root):
    rows = [f"{label}/{label}_{n + 1:04}.png,{label},{n}" for n, label in enumerate(LABELS)]
    (albums(root) / "list.csv").write_text("\n".join(["path,subject,set", *rows]))
    return root / "list.csv"


def stack(root):
    np.savez(root / "a.npz", images=PHOTOS / 255, target=LABELS)
    return root / "a.npz"


def packed(root):
    np.savez(root / "a.npz", frames=PHOTOS, set_size=[1] * 6 + [4], subject=LABELS[:7])
    return root / "a.npz"


@pytest.mark.parametrize("source", [albums, manifest, stack, packed])
def test_every_kind_of_source_is_cut_alike(tmp_path, source):
    sets = ingest(source(tmp_path), tmp_path / "s", sets_of=3)
    assert_same_sets(dict(sorted(contents(sets).items())), IN_THREES)
    assert set(sets.scenario.values) == {"video"}


def test_video_is_cut_and_its_still_stays_apart(tmp_path, client):
    write_video(tmp_path / "in/ann/clip.mp4", PHOTOS[:5])
    save(tmp_path / "in/ann/badge.png", PHOTOS[9])
    (tmp_path / "in/ann/bad.png").write_text("no picture")
    sets = ingest(tmp_path / "in", tmp_path / "s", cropped=True, sets_of=2, skip_bad=True)
    found = sorted(zip(sets.scenario.values, sets.set_size.values, strict=True))
    assert found == [("still", 1), ("video", 1), ("video", 2), ("video", 2)]
    assert [entry["path"] for entry in sets.attrs["skipped"]] == [str(tmp_path / "in/ann/bad.png")]


@given(
    st.lists(
        st.tuples(st.sampled_from("ab"), st.integers(1, 5), st.booleans()), min_size=1, max_size=6
    ),
    st.integers(1, 4),
)
def test_cutting_keeps_every_frame_in_order_and_on_its_side_of_a_split(sets, most):
    labels, sizes, trains = zip(*sets, strict=True)
    rows = np.arange(sum(sizes), dtype=float)[:, None]
    arrays = np.split(rows, np.cumsum(sizes)[:-1])
    store = ingest(
        arrays, "memory://cut", labels=labels, splits=trains, sets_of=most, overwrite=True
    )
    cut = list(
        zip(store.subject.values, store.splits.values[0], contents(store).values(), strict=True)
    )
    for side in set(zip(labels, trains, strict=True)):
        pieces = [frames for *own, frames in cut if tuple(own) == side]
        whole = [a for *own, a in zip(labels, trains, arrays, strict=True) if tuple(own) == side]
        np.testing.assert_array_equal(np.concatenate(pieces), np.concatenate(whole))
        assert {len(piece) for piece in pieces[:-1]} <= {most} and len(pieces[-1]) <= most


@pytest.mark.parametrize("most", [0, 1.5, True, 10**6])
def test_a_bad_set_size_is_refused(tmp_path, most):
    with pytest.raises(InputError, match="--sets-of"):
        ingest(PHOTOS, tmp_path / "s", labels=LABELS, sets_of=most)


def test_splits_of_arrays_are_stored(tmp_path):
    folds = list(StratifiedKFold(3).split(PHOTOS, LABELS))
    masks = [np.isin(range(10), train).tolist() for train, _ in folds]
    for splits in (masks, folds, StratifiedKFold(3)):
        sets = ingest(PHOTOS, tmp_path / "s", labels=LABELS, splits=splits, overwrite=True)
        assert sets.splits.values.tolist() == masks == (~sets.splits_test).values.tolist()
    for bad in ([True], [([0, 1], [1, 2])], [([0], [10])], 3, "train"):
        with pytest.raises(InputError, match="splits must be"):
            ingest(PHOTOS, tmp_path / "t", labels=LABELS, splits=bad)


LFW = "2\t1\nann\t1\t3\nann\t1\tbob\t2\nbob\t4\t6\nbob\t2\tann\t10\n"


@pytest.mark.parametrize(
    "text",
    [
        LFW,
        LFW.replace("\t", "  ").replace("\n", " \r\n"),
        LFW.replace("\t", ","),
        LFW[4:],
        "LFW\n" + LFW,
    ],
)
def test_lfws_list_makes_each_photo_a_set(tmp_path, text):
    (tmp_path / "pairs.txt").write_text(text)
    sets = ingest(albums(tmp_path / "lfw"), tmp_path / "s", pairs=tmp_path / "pairs.txt")
    pairs, photos = experiment_of(sets).pair_lists["pairs.txt"], contents(sets)
    assert (pairs.same.tolist(), pairs.fold.tolist()) == ([True, False] * 2, [0, 0, 1, 1])
    np.testing.assert_array_equal([photos[name][0] for name in pairs.second], PHOTOS[[2, 1, 5, 9]])
    assert_same_sets(contents(ingest(tmp_path / "lfw", tmp_path / "t", sets_of=1)), photos)


def test_lfws_development_list_has_one_fold_and_a_cut_list_is_refused(tmp_path):
    (path := tmp_path / "pairs.txt").write_text("2" + LFW[3:])
    assert read_pairs(path).fold.tolist() == [0] * 4
    path.write_text(LFW.rsplit("bob", 1)[0])
    with pytest.raises(InputError, match="after 3 pairs, but its first line announces 4"):
        read_pairs(path)


def test_a_list_of_sets_leaves_them_whole(tmp_path):
    written = write_tree(tmp_path / "in")
    (tmp_path / "pairs.txt").write_text("ann/a ann/b\nann/a bob/a\n")
    sets = ingest(tmp_path / "in", tmp_path / "s", pairs=tmp_path / "pairs.txt")
    assert_same_sets(contents(sets), written)
