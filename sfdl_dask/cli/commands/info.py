"""`sfdl info`."""

from pathlib import Path
from typing import Annotated, Any

from typer import Argument, Option

from sfdl_dask.cli.options import Json
from sfdl_dask.cli.output import note, print_json, print_table, printable
from sfdl_dask.errors import InputError

_MOST_ENTRIES = 12


def _describe_store(location: str, check: bool, sheet: Path | None) -> dict[str, Any]:
    from sfdl_dask.data.store.contents import open_store
    from sfdl_dask.data.store.inspection import check_store, describe_store, draw_store

    store = open_store(location)
    facts = describe_store(store)
    if check:
        check_store(store)
        facts["checked"] = "every set matches its digest"
    if sheet:
        note(f"Drew {draw_store(store, sheet)} of {len(store.sets)} sets in {sheet}.")
    return facts


def _describe(location: str, check: bool, sheet: Path | None) -> dict[str, Any]:
    import fsspec

    from sfdl_dask.data.store.contents import is_store
    from sfdl_dask.runtime.storage import locate, without_secrets

    if is_store(location):
        return _describe_store(location, check, sheet)
    shown = without_secrets(location)
    fs, path = fsspec.url_to_fs(locate(location))
    if not fs.exists(path):
        raise InputError(f"{shown} does not exist.")
    if sheet:
        raise InputError(f"--sheet draws a store's frames, and {shown} is not a store.")

    from sfdl_dask.methods.persistence import describe_model, is_model

    if is_model(location):
        return describe_model(location)

    from sfdl_dask.evaluation.results.folder import is_results
    from sfdl_dask.evaluation.results.usage import describe_results

    if is_results(location):
        return describe_results(location)
    raise InputError(f"{shown} is not a store, a model or a results folder.")


def _text(value: Any, between_numbers: str = ", ") -> str:
    if isinstance(value, dict):
        entries = [f"{k}={_text(v, 'x')}" for k, v in value.items() if v is not None]
    elif isinstance(value, list | tuple):
        entries = list(map(_text, value))
    else:
        return f"{value:.6g}" if isinstance(value, float) else printable(value)
    if len(entries) > 2 * _MOST_ENTRIES:
        entries[_MOST_ENTRIES:] = [f"... ({len(entries)} in all)"]
    return (between_numbers if all(map(str.isdecimal, entries)) else ", ").join(entries)


def _lines(value: Any) -> list[str]:
    """A list of sentences or records gets a line for each; anything else gets one line."""
    texts = list(map(_text, value)) if isinstance(value, list) else []
    if max(map(len, texts), default=0) < 20:
        return [_text(value)]
    more = [f"... ({len(texts)} in all; --json lists them)"] * (len(texts) > _MOST_ENTRIES)
    return texts[:_MOST_ENTRIES] + more


def _print_usage(stages: list[dict[str, Any]], cells: list[dict[str, Any]]) -> None:
    from dask.utils import format_bytes

    for own in (*stages, *cells):
        own["seconds"] = f"{own['seconds']:.2f}"
    for own in stages:
        own["peak memory of a process"] = format_bytes(own.pop("peak_memory_bytes"))
    for title, table in (("Time and memory by stage", stages), ("Slowest cells", cells)):
        if table:
            print(f"\n{title}:")
            print_table(list(table[0]), [list(own.values()) for own in table])


def info(
    location: Annotated[
        str, Argument(metavar="LOCATION", help="A store, a model or a results folder.")
    ],
    check: Annotated[
        bool, Option("--check", help="Read every frame of a store and verify its digests.")
    ] = False,
    sheet: Annotated[
        Path | None, Option(metavar="OUT.png", help="Draw a contact sheet of a store's frames.")
    ] = None,
    as_json: Json = False,
) -> None:
    """Describe a store, a model or results."""
    facts = _describe(location, check, sheet)
    if as_json:
        print_json(facts)
        return
    usage = [facts.pop(name) for name in ("stages", "slowest_cells") if facts["kind"] == "results"]
    width = max(map(len, facts))
    for name, value in facts.items():
        if value is not None and _text(value):
            for i, line in enumerate(_lines(value)):
                print(f"{'' if i else name.replace('_', ' '):{width}}  {line}")
    if usage:
        _print_usage(*usage)
