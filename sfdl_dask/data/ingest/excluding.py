"""Leaving out the files and folders that the user names."""

from collections.abc import Iterator, Sequence
from dataclasses import replace
from fnmatch import fnmatchcase
from itertools import compress

from sfdl_dask.data.files import as_name
from sfdl_dask.data.ingest.clips import Clip, Found
from sfdl_dask.data.ingest.pictures.images import Images
from sfdl_dask.data.ingest.readers.numpy_files import ArrayFiles
from sfdl_dask.errors import InputError


def excluding(patterns: Sequence[str], found: Found, root: str) -> Found:
    """`found` without what a pattern matches: a file's or folder's name, or the end of its path.

    Folders above `root` do not count. What is left out is listed as ignored.
    """
    forms = {
        pattern: as_name(pattern).replace("\\", "/").strip("/").lower() for pattern in patterns
    }
    unused = set(patterns)

    def kept(path: str) -> bool:
        whole = f"/{as_name(path).strip('/')}/".lower()
        inner = "/" + whole.removeprefix(f"/{root.strip('/')}/".lower())
        hits = {
            pattern
            for pattern, form in forms.items()
            if fnmatchcase(inner, f"*/{form}/*") or whole.endswith(f"/{form}/")
        }
        unused.difference_update(hits)
        found.ignored.extend([path] * bool(hits))
        return not hits

    def clips() -> Iterator[Clip]:
        for clip in found.clips:
            content = clip.content
            if isinstance(content, Images) and content.count:
                paths = [path for path, _ in content.one_by_one()]
                if positions := list(compress(range(len(paths)), map(kept, paths))):
                    yield replace(clip, content=content.only(positions))
            elif isinstance(content, ArrayFiles):
                if paths := list(filter(kept, content.paths)):
                    yield replace(clip, content=replace(content, paths=paths))
            elif kept(clip.source):
                yield clip
        if unused:
            raise InputError(f"--exclude {min(unused)} matches no file of the source.")

    return replace(found, clips=list(clips()) if isinstance(found.clips, list) else clips())
