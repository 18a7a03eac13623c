import subprocess
import sys

import numpy as np
import pytest

from sfdl_dask import SDA, SFDL, identify, load_model, verify
from sfdl_dask.baselines import Cosine
from sfdl_dask.data.inputs import as_sets
from sfdl_dask.methods.scorer import Scorer, load_scorer

RANDOM = np.random.default_rng(0)
FACES = list(np.repeat(RANDOM.normal(size=(3, 1, 16)), 2, 0) + RANDOM.normal(size=(6, 8, 16)) / 3)
NAMES, PROBES = list("aabbcc"), as_sets(list(RANDOM.normal(size=(4, 8, 16))))


@pytest.mark.parametrize(
    ("estimator", "is_light"),
    [
        (Cosine(pooling="mean"), True),
        (SFDL(frames_per_set=3, choices={"trained": {"shrinkage": 1}}), True),
        (SFDL(choices={"trained": {"weight": 0.5}, "unseen": {"weight": 0.5}}), False),
    ],
)
def test_a_scorer_names_people_as_its_estimator_does(estimator, is_light, tmp_path):
    estimator.fit(FACES, NAMES).save(tmp_path / "m")
    whole = load_model(tmp_path / "m")
    for gallery in (None, as_sets(FACES[::2], list("xyz"))):
        light = load_scorer(tmp_path / "m", "own people" if gallery is None else "gallery")
        assert isinstance(light, Scorer) == is_light
        found, expected = (identify(m, PROBES, gallery=gallery, top=3) for m in (light, whole))
        assert found == expected
    assert np.array_equal(light.match(gallery, PROBES), whole.match(gallery, PROBES))
    assert np.array_equal(light.decision_function(PROBES), whole.decision_function(PROBES))
    light, pairs = load_scorer(tmp_path / "m", "pairs"), [(3, 1), (1, 2)]
    assert isinstance(light, Scorer) == is_light
    assert np.array_equal(*(verify(m, PROBES, pairs).scores for m in (light, whole)))


def test_a_scorer_knows_its_network_and_doubts_what_its_estimator_doubts(networks, tmp_path):
    noise = list(np.random.default_rng(1).integers(0, 256, (3, 1, 112, 112), np.uint8))
    whole = Cosine(descriptor="sface").fit(noise[:2], ["a", "b"])
    whole.save(tmp_path / "m")
    light = load_scorer(tmp_path / "m", "own people")
    assert light.networks_ == whole.networks_ and light.stock_threshold_ == 0.363
    assert identify(light, noise[2:]) == identify(whole, noise[2:])


def test_a_model_that_needs_a_gallery_still_does(tmp_path):
    SDA().fit(FACES, NAMES, scenario=["still", "video"] * 3).save(tmp_path / "m")
    assert isinstance(load_scorer(tmp_path / "m", "own people"), SDA)
    assert isinstance(load_scorer(tmp_path / "m", "pairs"), SDA)  # which `verify` refuses


def test_scan_and_verify_import_no_scikit_learn():
    modules = (
        "decisions.scanning.scan",
        "decisions.galleries",
        "decisions.verify",
        "methods.scorer",
        "evaluation.results.export",
    )
    imports = "".join(f"import sfdl_dask.{module}\n" for module in modules)
    check = "import sys\nassert not {'sklearn', 'pandas', 'scipy.stats'} & set(sys.modules)"
    subprocess.run([sys.executable, "-c", imports + check], check=True)
