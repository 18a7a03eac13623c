import numpy as np
import pytest
from PIL import Image
from sklearn.model_selection import train_test_split
from sklearn.utils import _safe_indexing

from sfdl_dask.data.inputs import as_sets
from sfdl_dask.data.sets import InMemory, Sets
from sfdl_dask.data.store.parts import Part, StoredSet, write_part
from sfdl_dask.runtime.storage import array_digest

ARRAYS = [np.random.default_rng(n).integers(0, 256, (n, 6, 5), np.uint8) for n in range(1, 7)]


def test_sets_are_a_sequence_of_arrays():
    sets = as_sets(ARRAYS)
    assert len(sets) == 6
    assert all(map(np.array_equal, sets, ARRAYS)) and len(list(sets)) == 6
    assert np.array_equal(sets[np.int64(2)], ARRAYS[2]) and np.array_equal(sets[-1], ARRAYS[-1])
    with pytest.raises(IndexError):
        sets[6]


@pytest.mark.parametrize(
    "key", [slice(1, 4, 2), [1, 3], np.array([1, 3]), np.arange(6) % 5 % 2 > 0]
)
def test_choosing_several_sets_reads_none(key, monkeypatch):
    sets = as_sets(ARRAYS, list("abcdef"))
    monkeypatch.delattr(InMemory, "read")
    for chosen in (sets[key], _safe_indexing(sets, key)):
        assert isinstance(chosen, Sets) and chosen.subjects.tolist() == ["b", "d"]
    assert [len(part) for part in train_test_split(sets, test_size=2)] == [4, 2]


def test_colour_is_read_only_on_request(tmp_path):
    frames = np.random.default_rng(0).integers(0, 256, (3, 6, 5, 3), np.uint8)
    part = Part.of(str(tmp_path), write_part(str(tmp_path), "part", frames))
    stored = StoredSet(part, 0, 3, array_digest(frames), "a")
    luma = np.array([np.asarray(Image.fromarray(frame).convert("L")) for frame in frames])
    for sets in (as_sets([frames]), Sets(*np.full((4, 1), "a"), [stored])):
        assert dict(sets.frame_shapes) == {(6, 5): 3}
        assert np.array_equal(sets.read(colour=True)[0], frames)
        assert np.abs(sets.read()[0] - luma.astype(int)).max() <= 1
        assert np.array_equal(sets[0], sets.read()[0])
