"""From results folders to a report file."""

from collections.abc import Sequence
from pathlib import PurePosixPath

from sfdl_dask.errors import InputError, require
from sfdl_dask.evaluation.results.export import holds_other_content
from sfdl_dask.evaluation.values import listed
from sfdl_dask.report.comparisons import read_comparisons
from sfdl_dask.report.tables import text
from sfdl_dask.runtime.storage import (
    Location,
    access,
    check_writable,
    without_secrets,
    write_atomically,
)

_TEXT_FORMATS = {".md": text.markdown, ".tex": text.latex, ".csv": text.spreadsheet}
_PAGE = (".html", ".htm")


def _suffix(out: Location) -> str:
    return PurePosixPath(without_secrets(out)).suffix.lower()


def check_destination(out: Location, *, overwrite: bool = False) -> None:
    """Refuse what cannot be written, or would replace anything but an earlier report."""
    shown = without_secrets(out)
    if _suffix(out) not in (*_PAGE, *_TEXT_FORMATS):
        raise InputError(f"The report's name must end in .html, .md, .tex or .csv; got {shown}.")
    if _suffix(out) in _PAGE:
        require("matplotlib", "report")
    if holds_other_content(out, (text.SIGNATURE, text.CSV_START)) and not overwrite:
        raise InputError(
            f"{shown} exists and is not a report. Choose another name, or use "
            "`sfdl report --overwrite`."
        )
    check_writable(out, is_file=True)


def write_report(
    results: Location | Sequence[Location],
    out: Location,
    *,
    faces: bool = False,
    stores: Location | Sequence[Location] = (),
    atoms: Location | Sequence[Location] = (),
    overwrite: bool = False,
) -> None:
    """Write one or more results folders as a page (.html) or as tables (.md, .tex, .csv).

    Parameters
    ----------
    results : path, URL or a sequence of them
        Results folders, which are read as one.
    out : path or URL
        The file to write; its suffix decides the format (docs/guides/reports.md).
    faces : bool
        Show misidentified sets on the page, read from the tested stores.
    stores : path, URL or a sequence of them
        Where `faces` finds stores that have moved.
    atoms : path, URL or a sequence of them
        SFDL models whose atoms the page shows.
    overwrite : bool
        Replace a file that is not an earlier report.

    Notes
    -----
    A .csv has a line for each method, setting and condition, and is UTF-8 with a byte-order mark.
    Its columns name the chapter (`store`, `protocol`, `seed`, `task`, `far`) and the row (`method`,
    `estimator`, `preset`, `setting`, `noise`, `max_frames`, `scoring`, `descriptor`), and say
    whether it is `exploratory` or `selected`, and its `place`. Then come figures over the finished
    folds, in %: `accuracy`, `std`, `standard_error`, the paired `difference_to_first` and half its
    interval as `difference_margin`. The rest give the counts of folds, the mean times, the
    departures, the task's other measures, and the paper's figures as `quoted_accuracy`. Text that a
    spreadsheet would run gains a leading apostrophe.

    A page's charts show the first 14 methods, its table of all differences the first 16, and its
    confusion matrix up to 70 subjects. `faces` draws the 12 sets that the first method
    misidentifies most often, and nothing for pairs or features. `atoms` draws 12 atoms each of the
    first 24 subjects of a model that was trained on pixels. In LaTeX, names outside Latin scripts
    need XeLaTeX or LuaLaTeX.
    """
    check_destination(out, overwrite=overwrite)
    stores, atoms = listed(stores), listed(atoms)
    if (faces or atoms) and _suffix(out) not in _PAGE:
        raise InputError("Faces and atoms are drawn in an .html report only.")
    if stores and not faces:
        raise InputError("--store says where to read faces, and needs --faces.")
    comparisons = read_comparisons(listed(results))
    if _suffix(out) in _PAGE:
        from sfdl_dask.report.page import html

        content = html(comparisons, show_faces=faces, stores=stores, models=atoms)
    else:
        content = _TEXT_FORMATS[_suffix(out)](comparisons)
    tested = [comparison.group["store_url"] for comparison in comparisons] if faces else []
    sources = [url for url in tested if "://" not in url] + stores + atoms
    write_atomically(out, content.encode(errors="backslashreplace"), like=access(*sources))
