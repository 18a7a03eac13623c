import pytest
from hypothesis import given
from hypothesis import strategies as st

from sfdl_dask import InputError
from sfdl_dask.evaluation.sweeps.file import read_config
from sfdl_dask.evaluation.sweeps.grid import points

STORES, METHOD = 'stores = ["a.zarr"]\n', '[[method]]\nname = "sfdl"\n'


def read(tmp_path, text, encoding="utf-8"):
    (tmp_path / "grid.toml").write_bytes(text.encode(encoding))
    return read_config(tmp_path / "grid.toml")


@pytest.mark.parametrize(("encoding", "newline"), [("utf-8", "\n"), ("utf-8-sig", "\r\n")])
def test_a_file_gives_its_stores_and_points(tmp_path, encoding, newline):
    text = f"""stores = ["é.zarr", "s3://bucket/b.zarr"]
        {METHOD}
        set = {{ frame_size = [20, 20], block_size = "none" }}
        [method.grid]
        n_atoms = {{ linear = [10, 35], n = 3 }}
        code_sparsity = {{ log = [0.01, 1], n = 3 }}
        graph_weight = {{ linear = [0, 1], n = 3 }}"""
    config = read(tmp_path, text.replace("\n", newline), encoding)
    assert [store.path for store in config.stores] == [
        str(tmp_path / "é.zarr"),
        "s3://bucket/b.zarr",
    ]
    assert config.methods[0].points[0] == [
        {"frame_size": (20, 20), "block_size": None}
        | {"n_atoms": atoms, "code_sparsity": sparsity, "graph_weight": weight}
        for atoms in (10, 22, 35)
        for sparsity in (0.01, 0.1, 1)
        for weight in (0, 0.5, 1)
    ]


def test_a_method_with_and_without_a_preset_gets_two_labels(tmp_path):
    config = read(tmp_path, STORES + METHOD + METHOD + 'preset = "paper"')
    assert [method.label for method in config.methods] == ["sfdl", "sfdl (paper)"]


def test_choices_are_read_in_any_case(tmp_path):
    text = 'select = "Inner"\n[[method]]\nname = "SFDL"\npreset = "Paper"'
    config = read(tmp_path, STORES + text)
    assert (
        config.search and config.methods[0].name == "sfdl" and config.methods[0].preset == "paper"
    )


@given(st.integers(1, 20), st.integers(0, 99))
def test_random_search_is_distinct_in_range_and_can_be_extended(samples, seed):
    grid = {"a": {"log": [0.01, 10]}, "b": ["x", "y"], "c": {"linear": [1, 4]}}
    found = points(grid, {}, samples, seed)
    assert len({str(point) for point in found}) == samples
    assert all(0.01 <= p["a"] <= 10 and p["b"] in "xy" and p["c"] in (1, 2, 3, 4) for p in found)
    assert points(grid, {}, samples + 5, seed)[:samples] == found != points(grid, {}, samples, 100)


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ('store = ["a.zarr"]\n' + METHOD, "'store'. Did you mean 'stores'"),
        (STORES + METHOD + "presett = 1", "'presett'. Did you mean 'preset'"),
        (STORES + METHOD + "grid.n_atom = [1]", "'n_atom'. Did you mean 'n_atoms'"),
        (STORES + METHOD + "grid.tol = {logg = [1, 2]}", "'logg'. Did you mean 'log'"),
        (STORES + 'select = "iner"\n' + METHOD, "Did you mean 'inner'"),
        (STORES + '[[method]]\nname = "sfld"', "Did you mean 'sfdl'"),
        (STORES + METHOD + "n_atoms = 3", r"under \[method.set\]"),
        (STORES + METHOD + "seed = 3", "top of the file"),
        (STORES + METHOD + "grid.tol = {log = [1, 2]}", "needs `n`"),
        (STORES + METHOD + "grid.tol = {log = [0, 2], n = 2}", "above 0"),
        (STORES + METHOD + "grid.tol = {log = [1, 2], n = 1000000000}", "limit"),
        (STORES + METHOD + "grid.tol = []", "no values"),
        (STORES + "folds = 5\n" + METHOD, "n_folds"),
        (STORES + "[[method]]", "needs a name"),
        (STORES, "no methods"),
        (METHOD, "no stores"),
        ('stores = ["C:\\Users"]', "single quotes"),
        ("stores = [a.zarr]", "line 1"),
    ],
)
def test_mistakes_are_named(tmp_path, text, message):
    with pytest.raises(InputError, match=message):
        read(tmp_path, text)
