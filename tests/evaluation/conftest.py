import pytest
import scripted_methods

from sfdl_dask import simulate


@pytest.fixture(scope="session")
def clips(tmp_path_factory):
    """The path of a small store of simulated clips, with three stored splits."""
    path = tmp_path_factory.mktemp("stores") / "clips.zarr"
    simulate(path, subjects=8, clips=4, frames=8, size=(12, 12))
    return path


@pytest.fixture
def scripted(tmp_path, clips):
    """scripted(grid, **top_level) gives a sweep of the scripted method; .events(kind) its log."""
    log = str(tmp_path / "log")

    def config(grid, **top):
        method = {**scripted_methods.SCRIPTED, "set": {"log": log}, "grid": grid}
        return {"stores": [clips], "method": [method], **top}

    config.log = log
    config.events = lambda kind: scripted_methods.events(log, kind)
    return config
