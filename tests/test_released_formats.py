"""Models and results that releases wrote, from simulated clips. Never write them again:
every later release must open these very files, and give the same answers.
"""

import json
from pathlib import Path

import numpy as np
import pytest

from sfdl_dask import as_sets, load_model, open_results, open_sets, summarize

MODELS, RESULTS = (
    Path(__file__).parent / f"samples/{kind}-format-1" for kind in ("models", "results")
)


OBJECTIVES = {"sfdl": "margin", "sfdl-enrolled": "margin", "sda": None}


@pytest.mark.parametrize(
    "path",
    sorted(MODELS.parent.glob("models-format-*/s[df]*")),
    ids=lambda path: str(path.parts[-2:]),
)
def test_a_released_model_gives_its_released_answers(path):
    model, name = load_model(path), path.name
    expected = json.loads((path.parent / "expected.json").read_text())
    assert model.get_params().get("objective") == OBJECTIVES.get(name, "paper")
    with np.load(MODELS / "probes.npz") as arrays:
        stills, probes = arrays["stills"], arrays["probes"]
    # LPQ's codes are signs, which another CPU's rounding can flip.
    np.testing.assert_allclose(model.match(stills, probes), expected[name]["match"], atol=2e-3)
    if name != "sda":
        scores = model.decision_function(probes)
        np.testing.assert_allclose(scores, expected[name]["decision_function"], atol=1e-4)
        assert model.predict(probes).tolist() == expected[name]["predict"]


def test_a_released_model_keeps_its_thresholds():
    assert load_model(MODELS / "sfdl-enrolled").calibration_.verification.far == 0.2
    assert load_model(MODELS / "sfdl-no-graph").calibration_.open_set.far == 0.3


def test_a_released_model_takes_a_newcomer():
    model = load_model(MODELS / "sfdl")
    with np.load(MODELS / "probes.npz") as arrays:
        probes = arrays["probes"]
    before, newcomer = model.predict(probes), probes[0, :, ::-1]
    assert model.enroll([newcomer], ["new"]).predict([newcomer]).tolist() == ["new"]
    np.testing.assert_array_equal(model.forget("new").predict(probes), before)


def test_released_results_open_and_make_a_report(sfdl, tmp_path):
    rows = summarize(open_results(RESULTS))
    assert [(row["method"], row["parameters"].get("n_atoms"), row["folds"]) for row in rows] == [
        ("sfdl", 1, [0.75, 0.75]),
        ("sfdl", 2, [0.75, 0.5]),
        ("msm", None, [0.75, 0.75]),
    ]
    assert sfdl("report", RESULTS, tmp_path / "table.md").status == 0
    assert "62.5" in (tmp_path / "table.md").read_text()


def test_a_released_store_in_colour_opens_without_its_network():
    sets = open_sets(MODELS.parent / "store-format-2")
    assert sets.frames.dims == ("frame", "y", "x", "channel") and sets.recipe["network"] == "sface"
    expected = np.arange(2 * 4 * 4 * 3).reshape(2, 4, 4, 3)
    np.testing.assert_array_equal(sets.frames, expected)
    assert sets.subject.values.tolist() == ["a"] and as_sets(sets)[0].shape == (2, 4, 4)
