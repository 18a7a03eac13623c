"""`sfdl report`"""

from typing import Annotated

from typer import Argument, Option

from sfdl_dask.cli.output import note


def report(
    results: Annotated[list[str], Argument(metavar="RESULTS", help="Results folders or URLs.")],
    out: Annotated[str, Argument(metavar="OUT", help="A name ending in .html, .md, .tex or .csv.")],
    faces: Annotated[bool, Option("--faces", help="Show misidentified sets.")] = False,
    stores: Annotated[
        list[str] | None,
        Option("--store", metavar="STORE", help="Where --faces finds a moved store. Repeatable."),
    ] = None,
    atoms: Annotated[
        list[str] | None,
        Option("--atoms", metavar="MODEL", help="Show an SFDL model's atoms. Repeatable."),
    ] = None,
    overwrite: Annotated[
        bool, Option("--overwrite", help="Replace a file that is not an earlier report.")
    ] = False,
) -> None:
    """Write results as one HTML page, or as Markdown, LaTeX or CSV tables."""
    from sfdl_dask.report.write import write_report
    from sfdl_dask.runtime.storage import without_secrets

    write_report(
        results, out, faces=faces, stores=stores or (), atoms=atoms or (), overwrite=overwrite
    )
    note(f"Wrote {without_secrets(out)}")
