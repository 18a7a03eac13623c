import subprocess
import sys
import threading

import pytest
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import FunctionTransformer
from sklearn.svm import SVC

from sfdl_dask import InputError
from sfdl_dask.runtime.tasks import compute, task
from sfdl_dask.runtime.user_code import find, fingerprint, named

SOURCE = """
from functools import cache
from scale_of_mine import SCALE

@cache
def offset():
    return 1

def scaled(value):
    return SCALE * value + offset()
"""


def write(folder, scale):
    folder.mkdir(exist_ok=True)
    (folder / "code_of_mine.py").write_text(SOURCE)
    (folder / "scale_of_mine.py").write_text(f"SCALE = {scale}")
    return find("code_of_mine:scaled", folder)


def test_an_edit_of_an_imported_file_is_loaded_and_changes_the_key(tmp_path):
    first = write(tmp_path, 2)
    key = fingerprint(first)
    assert write(tmp_path, 2) is first and named(first) == "code_of_mine:scaled"
    edited = write(tmp_path, 3)
    assert edited(1) == 4 and fingerprint(edited) != key
    assert fingerprint(first) != fingerprint(edited)  # the old code never gets the new key
    assert fingerprint(write(tmp_path / "moved", 2)) == key


def test_workers_run_each_version_without_seeing_the_files(tmp_path, client):
    for scale in (2, 3):
        fingerprint(function := write(tmp_path, scale))
        for file in tmp_path.glob("*.py"):
            file.unlink()
        assert compute([task("scaled", function, 10)]) == [10 * scale + 1]


SCRIPT = """
from dataclasses import dataclass
from sklearn.base import BaseEstimator
from sfdl_dask.runtime.user_code import fingerprint
import pickle
def key(sizes, power):
    exec(f'''
SIZES = {sizes}
def helper(x):
    return x ** {power} if x in {{"a", "b", "c"}} else SIZES
@dataclass
class Mine(BaseEstimator):
    k: int = 1
    def fit(self, x):
        return super().fit([helper(one) for one in x])
''', globals())
    before = fingerprint(Mine())
    pickle.dumps(Mine())
    assert fingerprint(Mine()) == before != fingerprint(Mine(2))
    return before
print(key([1], 2), key([1], 2), key([2], 2), key([1], 3))
"""


def test_code_without_a_file_has_one_key_in_every_process():
    first, second = (subprocess.check_output([sys.executable, "-c", SCRIPT]) for _ in range(2))
    same, again, *edited = first.split()
    assert first == second and same == again and len({same, *edited}) == 3


def test_closures_parameters_and_odd_state_count():
    def pipeline(power, c):
        return make_pipeline(FunctionTransformer(lambda x: x**power), SVC(C=c))

    keys = [fingerprint(pipeline(*values)) for values in ((1, 1), (1, 1), (2, 1), (1, 2))]
    assert keys[0] == keys[1] and len(set(keys)) == 3
    circle = [threading.Lock()]
    circle.append(circle)
    assert fingerprint(circle) == fingerprint(circle)


@pytest.mark.parametrize(
    ("name", "message"),
    [
        ("absent_of_mine:A", "No module named"),
        ("broken_of_mine:A", "SyntaxError"),
        ("json:A", "no attribute"),
        ("../mine.py:A", "is not like"),
    ],
)
def test_what_cannot_be_found_is_named(tmp_path, name, message):
    (tmp_path / "broken_of_mine.py").write_text("class")
    with pytest.raises(InputError, match=message):
        find(name, tmp_path)
