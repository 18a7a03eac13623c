"""The one way to change what is saved: write new files, then replace one small record.

`update` replaces a record only if it is still the one that was read, and needs no lock for that.
`locked` makes writers queue, so that none has to be refused. It is never what keeps data whole.
"""

import logging
import os
import random
import time
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager, suppress
from contextvars import ContextVar
from itertools import count, takewhile
from pathlib import Path
from threading import Event, Thread
from uuid import uuid4

from sfdl_dask.errors import InputError
from sfdl_dask.runtime import storage
from sfdl_dask.runtime.context import holding
from sfdl_dask.runtime.storage import Like, filesystem, read_file, without_secrets

log = logging.getLogger(__name__)

LOCK = ".lock"
LEASE_SECONDS = 10.0
_RACES = 50
_S3_RACE_LOST = ("PreconditionFailed", "ConditionalRequestConflict", "NoSuchKey")

_held: ContextVar[frozenset[str]] = ContextVar("locks", default=frozenset())


class Conflict(InputError):
    """Another run has changed what this one was about to replace."""

    @classmethod
    def at(cls, url: str) -> "Conflict":
        return cls(
            f"Another run changed {without_secrets(url)} after this one read it, so nothing was "
            "saved. Run this one again."
        )


def update(url: str, change: Callable[[bytes | None], bytes | None], like: Like = None) -> bool:
    """Replace a record with `change(its content)`, unless that is None. Says whether it did.

    A missing file has the content None. If another writer gets in between, `change` is asked again.
    """
    for race in range(_RACES):
        old = read_file(url)
        if (new := change(old)) is None:
            return False
        with storage.writing(url):
            if (_swap_on_s3 if _is_on_s3(url) else _swap_by_renaming)(url, old, new, like):
                return True
        time.sleep(random.SystemRandom().uniform(0, 0.01 * race))
    raise Conflict.at(url)


def _is_on_s3(url: str) -> bool:
    return url.startswith(("s3://", "s3a://"))


def _swap_on_s3(url: str, old: bytes | None, new: bytes, like: Like) -> bool:
    fs, path = filesystem(url)
    try:
        condition = {"IfNoneMatch": "*"} if old is None else {"IfMatch": fs.info(path)["ETag"]}
        if read_file(url) != old:  # the tag is of a later record
            return False
        fs.pipe_file(path, new, **condition)
    except OSError as error:
        code = getattr(error.__cause__, "response", {}).get("Error", {}).get("Code")
        if code == "NotImplemented":
            return _swap_by_renaming(url, old, new, like)
        if code in _S3_RACE_LOST or read_file(url) != old:
            return False
        raise
    return True


def _swap_by_renaming(url: str, old: bytes | None, new: bytes, like: Like) -> bool:
    """Write a draft, withdraw all other drafts, check the record, and rename the draft.

    Of two writers, the one who drafted later either withdraws the other's draft, whose renaming
    then fails, or finds the record changed. A killed writer's draft holds up nobody.

    An object store renames by a copy, which goes on after its source is withdrawn. There, a writer
    who sees another's draft gives way, and withdraws it only if it has been abandoned.
    """
    folder, _, name = url.rpartition("/")
    start = f".{name}."
    mine = f"{start}{uuid4().hex}{storage.PARTIAL}"

    def drafts() -> set[str]:
        names = storage.names(folder)
        return {n for n in names if n.startswith(start) and n.endswith(storage.PARTIAL)}

    try:
        storage.make_folder(folder, like)
        storage.create_file(f"{folder}/{mine}", new, storage.access(like, url))
        if old is not None:
            storage.flush(f"{folder}/{mine}")
        others, deadline = drafts() - {mine}, time.monotonic() + LEASE_SECONDS
        if gives_way := others and storage.is_object_store(filesystem(url)[0]):
            storage.remove(f"{folder}/{mine}")
            while others & drafts() and time.monotonic() < deadline:
                time.sleep(0.05)
        for other in others:
            storage.remove(f"{folder}/{other}")
        if gives_way or read_file(url) != old:
            return False
        storage.rename(f"{folder}/{mine}", url)
    except FileNotFoundError:
        return False
    finally:
        with suppress(OSError):
            storage.remove(f"{folder}/{mine}")
    return True


@contextmanager
def locked(folder: str, like: Like = None) -> Iterator[bool]:
    """Wait for other writers of a folder to finish. Gives False where there is no working lock.

    The lock can be nested, ends with its holder however that dies, and leaves nothing behind.
    A missing folder is made, no more open than `like`.
    """
    place = storage.identity(folder)
    if place in _held.get():
        yield True
        return
    with ExitStack() as stack:
        with storage.writing(folder):
            if path := storage.on_disk(folder):
                works = _lock_on_disk(path, like, stack)
            elif works := _is_on_s3(folder):
                stack.enter_context(_lease(folder))
        if works:
            stack.enter_context(holding(_held, _held.get() | {place}))
        yield works


def _pause(folder: storage.Location, turn: int) -> None:
    if turn == 20:
        log.warning("Waiting for another run that is writing to %s.", without_secrets(folder))
    time.sleep(0.1)


def _lock_on_disk(folder: Path, like: Like, stack: ExitStack) -> bool:
    from filelock import lock_descriptor

    missing = list(takewhile(lambda path: not path.exists(), (folder, *folder.parents)))
    for made in reversed(missing):
        stack.callback(_if_possible, made.rmdir)
    lock = folder / LOCK
    for turn in count():
        # The holder deletes the file, and an empty folder, so either may vanish at any step.
        with ExitStack() as attempt, suppress(FileNotFoundError):
            storage.make_folder(folder, like)
            with suppress(FileExistsError):
                storage.access(folder, like).create(lock).close()
            try:
                file = attempt.enter_context(lock.open("r+b"))
                is_ours = lock_descriptor(file.fileno(), blocking=False)
            except FileNotFoundError:
                raise
            except OSError:  # as on Lustre without flock
                stack.callback(_if_possible, lock.unlink)
                return False
            if is_ours and os.path.samestat(os.fstat(file.fileno()), lock.stat()):
                stack.enter_context(attempt.pop_all())
                stack.callback(_if_possible, lock.unlink)
                break
        _pause(folder, turn)
    return True


def _if_possible(step: Callable[[], object]) -> None:
    with suppress(OSError, Conflict):
        step()


@contextmanager
def _lease(folder: str) -> Iterator[None]:
    """S3 has no locks. The holder keeps changing a file; one that stays the same is abandoned."""
    url, owner, done = f"{folder}/{LOCK}", uuid4().hex.encode(), Event()
    first_seen: dict[bytes, float] = {}

    def renew(old: bytes | None) -> bytes | None:
        return owner + uuid4().hex.encode() if old and old.startswith(owner) else None

    def take(old: bytes | None) -> bytes | None:
        now = time.monotonic()
        is_free = old is None or now - first_seen.setdefault(old, now) > LEASE_SECONDS
        return renew(owner if is_free else old)

    def keep() -> None:
        while not done.wait(LEASE_SECONDS / 5):
            _if_possible(lambda: update(url, renew))

    turns = count()
    while not update(url, take):
        _pause(folder, next(turns))
    keeper = Thread(target=keep, daemon=True)
    keeper.start()
    try:
        yield
    finally:
        done.set()
        keeper.join()
        with suppress(OSError):
            if renew(read_file(url)):
                storage.remove(url)
