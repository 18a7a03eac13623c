import shutil

import numpy as np
import pytest

from sfdl_dask import SFDL, InputError, load_model

SETS = list(np.random.default_rng(0).integers(0, 256, (3, 8, 9, 9), dtype=np.uint8))


@pytest.fixture(scope="module")
def model():
    return SFDL.paper(n_atoms=np.int64(3), max_iter=1).fit(SETS, ["007", "NA", "Zoë"])


@pytest.mark.parametrize("labels", [["007", "NA", "Zoë"], [5, 1, 3]])
@pytest.mark.parametrize("make", [SFDL.paper, SFDL])
def test_a_saved_model_is_the_same_model(make, labels, tmp_path):
    model = make(n_atoms=3, max_iter=1).fit(SETS, labels)
    model.save(tmp_path / "model.zarr")
    loaded = load_model(tmp_path / "model.zarr")
    assert loaded.get_params() == model.get_params() and loaded.history_ == model.history_
    assert loaded.predict(SETS).tolist() == labels
    np.testing.assert_array_equal(loaded.decision_function(SETS), model.decision_function(SETS))


def test_only_a_model_is_replaced_and_only_on_request(model, tmp_path):
    model.save(tmp_path / "model")
    with pytest.raises(InputError, match="--overwrite"):
        model.save(tmp_path / "model")
    model.save(tmp_path / "model", overwrite=True)
    assert len(list(tmp_path.glob("model/arrays-*"))) == 1
    (tmp_path / "thesis.tex").write_text("mine")
    for place in (tmp_path, tmp_path / "thesis.tex"):
        with pytest.raises(InputError, match="is not a model"):
            model.save(place, overwrite=True)
    assert (tmp_path / "thesis.tex").read_text() == "mine"


@pytest.mark.parametrize("harm", ["chunk lost", "chunk cut short", "array lost"])
def test_damage_is_an_error(harm, model, tmp_path):
    model.save(tmp_path)
    [chunk] = tmp_path.glob("arrays-*/projection/c/0/0")
    if harm == "chunk lost":
        chunk.unlink()
    elif harm == "chunk cut short":
        chunk.write_bytes(chunk.read_bytes()[:50])
    else:
        shutil.rmtree(chunk.parents[2])
    with pytest.raises(InputError, match=r"damaged.*projection"):
        load_model(tmp_path)


def test_a_model_with_a_generator_can_be_saved(tmp_path):
    seeded = SFDL.paper(max_iter=1, init="random", random_state=np.random.RandomState(0))
    seeded.fit(SETS, list("abc")).save(tmp_path)
    np.testing.assert_array_equal(load_model(tmp_path).projection_, seeded.projection_)


def test_a_mistyped_url_is_named_without_its_password(model):
    with pytest.raises(InputError, match="s4://bucket/model cannot be opened"):
        model.save("s4://me:secret@bucket/model")
