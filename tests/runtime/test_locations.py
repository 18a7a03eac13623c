import pytest

from sfdl_dask import InputError
from sfdl_dask.runtime.storage import locate, without_secrets


@pytest.mark.parametrize(
    ("url", "shown"),
    [
        ("s3://key:se/cr+et@faces/a.zarr", "s3://faces/a.zarr"),
        ("ftp://me:p@ss@files/a", "ftp://files/a"),
        ("https://token@files/a?signature=1", "https://files/a"),
        ("https://files:8080/ann@2x.png", "https://files:8080/ann@2x.png"),
        ("zip://a::https://files/ann@2x.zip", "zip://a::https://files/ann@2x.zip"),
    ],
)
def test_secrets_are_removed_and_nothing_else(url, shown):
    assert without_secrets(f"Cannot read {url} today.") == f"Cannot read {shown} today."


def test_a_tilde_that_names_nobody_is_part_of_the_name(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    assert locate("~old.zarr") == str(tmp_path / "~old.zarr")


def test_a_path_that_fsspec_would_cut_is_refused():
    with pytest.raises(InputError, match="cannot hold"):
        locate("a::b")
