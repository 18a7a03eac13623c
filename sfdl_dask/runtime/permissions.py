"""Creating files and folders that other users cannot read, since they hold faces or names.

The mode is given at creation, so nothing is open for a moment, and the umask, which belongs to
the whole process, is never changed.
"""

import os
from collections.abc import Iterable
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path
from typing import BinaryIO

_OWNER, _GROUP, _FILE = 0o700, 0o070, 0o666


@dataclass(frozen=True)
class Access:
    """The most that new files allow: nothing to others, and to `group` what the umask leaves."""

    mode: int = _OWNER | _GROUP
    group: int | None = None

    @classmethod
    def within(cls, paths: Iterable[Path]) -> "Access":
        """No more than any of these files and folders allows, of those that exist."""
        mode, groups = cls.mode, set()
        for path in paths:
            with suppress(FileNotFoundError, NotADirectoryError):
                status = path.stat()
                may_enter = 0 if path.is_dir() else (status.st_mode & 0o040) >> 2
                mode &= status.st_mode | may_enter | _OWNER
                groups.add(status.st_gid)
        return cls(_OWNER) if len(groups) > 1 else cls(mode, next(iter(groups), None))

    def make_folder(self, folder: Path) -> None:
        """Create it, and the folders above it that are missing."""
        if not folder.is_dir():
            self.make_folder(folder.parent)
            with suppress(FileExistsError):
                folder.mkdir(self.mode)
                self._keep_group(folder)

    def create(self, path: Path) -> BinaryIO:
        """Open a new file for writing."""
        file = open(path, "xb", opener=lambda *how: os.open(*how, self.mode & _FILE))  # noqa: SIM115
        self._keep_group(path)
        return file

    def _keep_group(self, path: Path) -> None:
        """What one group was allowed must not pass to another."""
        if self.group is not None and (status := path.stat()).st_gid != self.group:
            try:
                os.chown(path, -1, self.group)
            except OSError:
                path.chmod(status.st_mode & _OWNER)
