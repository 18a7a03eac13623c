"""`sfdl demo`"""

from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Annotated

from typer import Option

from sfdl_dask.cli import options
from sfdl_dask.cli.commands.evaluate import print_evaluation
from sfdl_dask.cli.output import note
from sfdl_dask.cli.running import running


def demo(
    keep: Annotated[
        Path | None,
        Option(metavar="DIR", help="Keep faces.zarr and model.zarr here, to try other commands."),
    ] = None,
    preset: options.Preset = None,
    seed: options.Seed = 0,
    workers: Annotated[
        int, Option(min=1, metavar="N", callback=options.warm_workers, help="Workers to start.")
    ] = 2,
    as_json: options.Json = False,
) -> None:
    """Simulate face-like clips, store them, train on a local cluster, and evaluate."""
    from sfdl_dask.data.simulate import simulate
    from sfdl_dask.evaluation.evaluate import evaluate
    from sfdl_dask.methods.persistence import check_destination
    from sfdl_dask.methods.registry import build

    with TemporaryDirectory(prefix="sfdl-demo-") as scratch:
        folder, model = keep or Path(scratch), build("sfdl", preset)
        check_destination(folder / "model.zarr", overwrite=False)
        note("Simulating 12 people with 4 clips each. These are drawings, not real faces.")
        sets = simulate(folder / "faces.zarr", subjects=12, clips=4, frames=12, splits=2, seed=seed)
        note(f"Training on {workers} workers. The first run also compiles the kernels.")
        with running(options.Cluster(workers)):
            model.fit(sets).save(folder / "model.zarr")
            note("Evaluating on held-out clips.")
            results = evaluate(model, sets)
    print_evaluation(results, as_json)
