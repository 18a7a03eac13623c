import numpy as np
import pytest
from media import save

from sfdl_dask import InputError
from sfdl_dask.decisions.galleries import read_people


def people_in(folder, *files):
    for subject in ("001", "002"):
        for file in files:
            save(folder / f"{file.format(subject)}.png", np.eye(16, dtype=np.uint8))
    return read_people(folder, {}, None).subjects.tolist()


@pytest.mark.parametrize("files", [["{0}/{0}"], ["{}/a"], ["{}/a", "{}/b"]])
def test_numbered_people_in_folders_of_their_own_are_enrolled(files, tmp_path):
    assert people_in(tmp_path, *files) == ["001", "002"]


def test_numbered_loose_files_may_be_one_persons_frames(tmp_path):
    with pytest.raises(InputError, match="differ only by number"):
        people_in(tmp_path, "{}")


def test_folders_whose_files_share_one_name_are_not_taken_for_one_person(tmp_path):
    assert people_in(tmp_path, "{}/mugshot") == ["001", "002"]
    with pytest.raises(InputError, match="If each folder is a person"):
        read_people([tmp_path / "001", tmp_path / "002"], {}, None)
