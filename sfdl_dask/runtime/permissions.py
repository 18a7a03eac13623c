"""Creating files and folders that other users cannot read, since they hold faces or names.

The mode is given at creation, so nothing is open for a moment, and the umask, which belongs to
the whole process, is never changed.
"""

import os
from contextlib import suppress
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from stat import S_IRGRP, S_ISDIR
from typing import BinaryIO

_OWNER, _GROUP, _FILE = 0o700, 0o070, 0o666


@dataclass(frozen=True)
class Access:
    """The most that new files allow: nothing to others, and to `group` what the umask leaves."""

    mode: int = _OWNER | _GROUP
    group: int | None = None

    @classmethod
    def of(cls, path: Path) -> "Access":
        """What a file or folder allows. One that does not exist sets no limit."""
        try:
            status = path.stat()
        except (FileNotFoundError, NotADirectoryError):
            return cls()
        except PermissionError:
            return cls(_OWNER)
        may_enter = 0 if S_ISDIR(status.st_mode) else (status.st_mode & S_IRGRP) >> 2
        return cls((status.st_mode | may_enter | _OWNER) & cls.mode, status.st_gid)

    def __and__(self, other: "Access") -> "Access":
        groups = {self.group, other.group} - {None}
        if len(groups) > 1:
            return Access(_OWNER)
        return Access(self.mode & other.mode, next(iter(groups), None))

    def make_folder(self, folder: Path) -> None:
        """Create it, and the folders above it that are missing."""
        if not folder.is_dir() and folder != folder.parent:  # on Windows, a root can be missing
            self.make_folder(folder.parent)
            with suppress(FileExistsError):
                folder.mkdir(self.mode)
                self._keep_group(folder)

    def create(self, path: Path) -> BinaryIO:
        """Open a new file for writing."""
        file = open(path, "xb", opener=partial(os.open, mode=self.mode & _FILE))  # noqa: SIM115
        self._keep_group(path)
        return file

    def _keep_group(self, path: Path) -> None:
        """What one group was allowed must not pass to another."""
        if self.group is not None and (status := path.stat()).st_gid != self.group:
            try:
                os.chown(path, -1, self.group)
            except OSError:
                path.chmod(status.st_mode & _OWNER)
