import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from sfdl_dask import InputError
from sfdl_dask.data.names import checked_labels, name_of, spelt_as
from sfdl_dask.evaluation.protocols.design import Design


@pytest.mark.parametrize(
    ("label", "name"),
    [
        (1.0, "1"),
        (np.float32(12), "12"),
        (np.uint8(3), "3"),
        (1.5, "1.5"),
        ("007", "007"),
        ("1.10", "1.10"),
        ("1e5", "1e5"),
        ("1.200000000000000000e+01", "12"),
        (b"Zo\xc3\xab ", "Zoë"),
        ("Zoe\u0308", "Zoë"),
        ("\ufeff\u00a0Ann\u202f\tLee\u200b\r\n", "Ann Lee"),
    ],
)
def test_a_label_has_one_name(label, name):
    assert name_of(label) == name


@given(st.text() | st.floats() | st.binary())
def test_a_name_is_its_own_name(label):
    assert name_of(name_of(label)) == name_of(label)


def test_labels_are_spelt_as_a_model_or_an_old_store_has_them():
    assert spelt_as([1.0, "2", "2.0", 3], [1, 2]) == [1, 2, 2, "3"]
    assert spelt_as([1.0, 2, "a b"], ["1.0", "2", "a\u00a0b"]) == ["1.0", "2", "a\u00a0b"]
    assert spelt_as(["a b", "a  b", "1"], ["a b", "a  b", "1", "1.0"]) == ["a b", "a  b", "1"]


@pytest.mark.parametrize("other", ["Ann", "ann.", "\uff41nn", "a\u200dnn"])
def test_a_near_spelling_is_refused_unless_a_store_has_both(other):
    with pytest.raises(InputError, match=r"Label 1: .* is nearly 'ann'"):
        checked_labels(["ann", other])
    assert checked_labels(["ann", other], known=["ann", other]).tolist() == ["ann", other]


SETS = list(
    np.random.default_rng(0).normal(size=(12, 4, 9)) + 3 * np.eye(9)[np.arange(12) % 3, None]
)


def test_evaluation_names_subjects_as_ingest_does():
    design = Design.of(SETS, np.arange(12.0) % 4, train_subjects=[0.0, "1.0"])
    assert set(design.trials[0].train.subjects.astype(str)) == {"0", "1"}


def test_evaluation_points_to_sets_of_when_nobody_has_two_sets():
    with pytest.raises(InputError, match="--sets-of N"):
        Design.of(SETS, range(12))
