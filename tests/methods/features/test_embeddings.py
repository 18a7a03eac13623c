"""Networks and users' functions as descriptors."""

from concurrent.futures import ThreadPoolExecutor
from dataclasses import replace
from pathlib import Path

import numpy as np
import pytest
import zarr
from tiny_networks import write_network

from sfdl_dask import SDA, SFDL, InputError, as_sets, evaluate, load_model, simulate
from sfdl_dask.baselines import DCC, LDA, MSM, Cosine
from sfdl_dask.data.networks.files import find_network
from sfdl_dask.data.networks.hub import NetworkUnavailable
from sfdl_dask.data.views import thinned
from sfdl_dask.methods.features import embeddings
from sfdl_dask.methods.features.extraction import Features, features_of
from sfdl_dask.runtime.supplies import supplies
from sfdl_dask.runtime.tasks import inline


@pytest.fixture
def tiny(tmp_path):
    return write_network(tmp_path / "tiny+1.onnx")


@pytest.fixture
def stored(tmp_path, monkeypatch):
    monkeypatch.delenv("SFDL_CACHE", raising=False)
    path = tmp_path / "faces.zarr"
    return as_sets(simulate(path, subjects=6, clips=2, frames=8, size=(20, 20), stills=True))


@pytest.fixture
def embedded(monkeypatch):
    """embedded() gives the frames embedded since its last call, and then forgets them all."""
    crops, embed = [], embeddings.embed
    monkeypatch.setattr(embeddings, "embed", lambda n, own: crops.extend(own) or embed(n, own))

    def count():
        found = sum(crop.shape == (20, 20) for crop in crops)
        crops.clear()
        embeddings._remembered.clear()
        return found

    count()
    return count


def test_no_fold_or_method_embeds_a_stored_frame_again(stored, tiny, embedded, tmp_path):
    SFDL(descriptor=tiny, frames_per_set=3).fit(stored)
    assert embedded() == thinned(stored, 3).sizes.sum()
    evaluate(Cosine(descriptor=tiny), tmp_path / "faces.zarr")
    assert embedded() == stored.sizes.sum() - thinned(stored, 3).sizes.sum()
    for method in (SDA, SFDL, MSM, DCC, LDA):
        method(descriptor=f"{tiny}+lpq").fit(stored).match(stored, stored)
    assert embedded() == 0
    arrays = tmp_path.glob("faces.zarr.descriptors/tiny*/*/zarr.json")
    assert sum(zarr.open_array(path.parent).shape[0] for path in arrays) == stored.sizes.sum()


@pytest.mark.parametrize("in_memory", [False, True])
def test_tasks_that_run_at_once_share_the_work(stored, tiny, embedded, in_memory):
    sets = as_sets(stored.read()) if in_memory else stored
    features = Features.of(sets, tiny, None)
    with ThreadPoolExecutor(4) as pool:
        first, *others = pool.map(features.read, [sets] * 4)
    assert embedded() == sets.sizes.sum()
    np.testing.assert_array_equal(others, [first] * 3)


def test_a_damaged_or_refused_cache_changes_nothing(stored, tiny, embedded, tmp_path, monkeypatch):
    monkeypatch.setenv("SFDL_CACHE", "off")
    expected = Features.of(stored, tiny, None).read(stored)
    assert embedded() and not (tmp_path / "faces.zarr.descriptors").exists()
    monkeypatch.delenv("SFDL_CACHE")
    features = Features.of(stored, tiny, None)
    features.read(stored)
    chunk = next(tmp_path.glob(f"*.descriptors/*/{stored.digests[0]}/c*"))
    chunk.write_bytes(chunk.read_bytes()[::-1])
    embedded()
    np.testing.assert_array_equal(features.read(stored), expected)
    assert embedded() == stored.sizes[0]


def test_other_options_or_weights_miss_the_cache(stored, tiny):
    plain = Features.of(stored, tiny, None).read(stored)
    assert not np.allclose(Features.of(stored, f"{tiny}:0..1", None).read(stored), plain)
    write_network(Path(tiny), seed=1)
    assert not np.allclose(Features.of(stored, tiny, None).read(stored), plain)


@pytest.mark.parametrize(("black", "white"), [(0, 1), (-1, 1), (0, 255), (0, 4095), (0, 65535)])
@pytest.mark.parametrize("overshoot", [0, 0.02])  # as resampling leaves it
def test_levels_of_any_usual_range_are_read_as_ingest_does(stored, tiny, black, white, overshoot):
    describe, frames = Features.of(stored, tiny, None).describe, stored[1].copy()
    frames[0, 0, :2], frames[1] = (0, 255), frames[1] // 4
    levels = black + frames / 255 * (white - black)
    levels[0, 0, :2] += np.array([-overshoot, overshoot]) * white
    np.testing.assert_array_equal(describe(levels), describe(frames))


def test_joined_with_a_hand_made_descriptor_the_cosines_average(stored, tiny):
    names = (tiny, "lpq", f"lpq + {tiny}")
    one, other, both = (Features.of(stored, name, None).read(stored) for name in names)
    np.testing.assert_allclose(both @ both.T, (one @ one.T + other @ other.T) / 2, atol=1e-5)


def test_the_stores_network_is_the_default_but_not_the_papers(stored, tiny):
    network = find_network(tiny)
    made = replace(stored, recipe={"network": network.name, "network_digest": network.digest})
    for method in (SFDL, SDA, Cosine):
        assert method().fit(made).networks_ == [network]
        assert method(descriptor="lpq").fit(made).networks_ == []
    assert features_of(SFDL.paper(), made).descriptor == "pixels"


def test_only_a_frame_size_that_the_user_chose_reaches_a_network(stored, tiny):
    rows = [features_of(SDA(descriptor=tiny, frame_size=s), stored).read(stored) for s in
            (None, SDA().frame_size, (4, 4))]  # fmt: skip
    assert np.array_equal(rows[0], rows[1]) and not np.allclose(rows[0], rows[2], atol=1e-3)


@pytest.mark.parametrize("method", [SFDL, SDA, Cosine, MSM])
def test_a_model_insists_on_its_network(stored, tiny, tmp_path, method):
    model = method(descriptor=Path(tiny)).fit(stored)
    model.save(tmp_path / "model")
    loaded = load_model(tmp_path / "model")
    np.testing.assert_array_equal(loaded.match(stored, stored), model.match(stored, stored))
    del supplies[find_network(tiny).digest]
    write_network(Path(tiny), seed=1)
    with pytest.raises(NetworkUnavailable, match="has changed"):
        loaded.match(stored, stored)


def test_a_model_that_did_not_align_never_starts_to(stored, tiny, networks, monkeypatch):
    aligning = Cosine(descriptor=tiny).fit(stored).match(stored, stored)
    with monkeypatch.context() as without:
        without.setenv("SFDL_NETWORKS", "nowhere")
        model = Cosine(descriptor=tiny).fit(stored)
        before = model.match(stored, stored)
    assert not np.allclose(before, aligning, atol=1e-3)
    np.testing.assert_array_equal(model.match(stored, stored), before)


def test_workers_give_the_same_bits_for_networks_and_functions(stored, tiny, client, monkeypatch):
    monkeypatch.setenv("SFDL_CACHE", "off")
    for descriptor in (tiny, lambda frames: frames[:, ::2].mean(axis=2)):
        spread = SFDL(descriptor=descriptor).fit(stored).decision_function(stored)
        with inline():
            here = SFDL(descriptor=descriptor).fit(stored).decision_function(stored)
        np.testing.assert_array_equal(spread, here)


def test_a_function_is_keyed_by_its_source_and_cannot_be_saved(stored, tmp_path):
    def every(step):
        return lambda frames: frames[:, ::step, ::step]

    keys = [MSM(descriptor=every(step)).plan(stored).key for step in (2, 2, 3)]
    assert keys[0] == keys[1] != keys[2]
    model, rows = MSM(descriptor=every(2)).fit(stored), [every(2)(frames) for frames in stored]
    flat = [frames.reshape(len(frames), -1) for frames in rows]
    expected = MSM().fit(flat, stored.subjects).decision_function(flat)
    np.testing.assert_allclose(model.decision_function(stored), expected, atol=1e-5)
    with pytest.raises(InputError, match="cannot be saved"):
        model.save(tmp_path / "model")


@pytest.mark.parametrize(
    ("function", "fault"),
    [(np.mean, "a row of numbers"), (lambda frames: frames * np.nan, "NaN")],
)
def test_a_functions_faults_are_named(stored, function, fault):
    with pytest.raises(InputError, match=fault):
        Cosine(descriptor=function).fit(stored)
