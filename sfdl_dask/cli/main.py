"""The entry point: commands, and exit statuses."""

import os
import sys
import threading
from importlib import import_module
from typing import Annotated

import typer

from sfdl_dask import __version__
from sfdl_dask.cli.groups import with_groups
from sfdl_dask.cli.output import note
from sfdl_dask.errors import InputError

BAD_INPUT, RESUMABLE = 2, 75

# Each is the function of that name in the module of that name.
COMMANDS = (
    "demo", "ingest", "info", "train", "identify", "scan", "verify", "enroll", "evaluate",
    "sweep", "report", "certificates", "scheduler", "worker",
)  # fmt: skip

app = typer.Typer(
    add_completion=False,
    no_args_is_help=True,
    rich_markup_mode=None,
    pretty_exceptions_enable=False,
)


def _print_version(asked: bool) -> None:
    if asked:
        print(f"sfdl_dask {__version__}")
        raise typer.Exit


@app.callback()
def _root(
    version: Annotated[
        bool, typer.Option("--version", callback=_print_version, help="Show the version and exit.")
    ] = False,
) -> None:
    """Face recognition from image sets and video, trained on Dask."""


for _name in COMMANDS:
    _command = getattr(import_module(f"sfdl_dask.cli.commands.{_name}"), _name)
    app.command(short_help=(_command.__doc__ or "").partition("\n")[0])(with_groups(_command))


def _runs_tasks(thread: threading.Thread) -> bool:
    return not thread.daemon and thread is not threading.main_thread()


def main(args: list[str] | None = None) -> None:
    if args is None:  # the process is ours
        sys.stdout.reconfigure(errors="backslashreplace")  # type: ignore[union-attr]
        # threadpoolctl cannot limit the BLAS of macOS, which reads this before NumPy first uses it.
        os.environ.setdefault("VECLIB_MAXIMUM_THREADS", "1")
    try:
        app(args, prog_name="sfdl")
    except (InputError, OSError) as error:
        from sfdl_dask.runtime.storage import without_secrets

        note(f"Error: {without_secrets(str(error))}")
        sys.exit(BAD_INPUT)
    except MemoryError as error:
        note(f"Error: out of memory. {error}".strip())
        sys.exit(BAD_INPUT)
    except SystemExit as ended:
        if ended.code != 130:  # Typer's status for KeyboardInterrupt
            raise
        note("Stopped before the end. Run the same command again to continue.")
        if args is None and any(_runs_tasks(thread) for thread in threading.enumerate()):
            # Python would wait for the tasks that threads have begun. Files commit atomically.
            sys.stdout.flush()
            os._exit(RESUMABLE)
        sys.exit(RESUMABLE)
