"""`Network`: a small reference to an ONNX file, which knows the file by its digest."""

import hashlib
import re
from dataclasses import dataclass
from importlib.util import find_spec
from pathlib import Path

from sfdl_dask.data.networks import hub
from sfdl_dask.data.networks.hub import PUBLISHED, NetworkUnavailable, Published
from sfdl_dask.errors import InputError
from sfdl_dask.runtime.supplies import received, supplies

_FILE = re.compile(r"(.+\.onnx)((?::[^:/\\]*)*)", re.IGNORECASE | re.DOTALL)
_LEVELS = re.compile(r"(-?\d+(?:\.\d+)?)\.\.(-?\d+(?:\.\d+)?)")


@dataclass(frozen=True)
class Network:
    """A network as stores, models and tasks hold it. `find_network` makes one.

    Parameters
    ----------
    name : str
        "sface", "yunet", or a file's absolute path with its options, as in "/a/b.onnx:bgr:0..1".
    digest : str
        The file's SHA-256.
    """

    name: str
    digest: str

    @property
    def threshold(self) -> float | None:
        """The publisher's lowest cosine of one person's faces, if the network is a known one."""
        return self._published.threshold if self._published else None

    @property
    def _published(self) -> Published | None:
        return next((known for known in PUBLISHED.values() if known.digest == self.digest), None)

    def read(self) -> bytes:
        """The file's content, or `NetworkUnavailable`.

        Call it before planning tasks: their workers then get the content from this process.
        """
        _require_libraries()
        if self.digest not in supplies:
            supplies[self.digest] = self._find()
        return supplies[self.digest]

    def _find(self) -> bytes:
        path = Path(split_options(self.name)[0])
        for place in (path, (hub.networks_folder() or path.parent) / path.name):
            if content := _content(place, self.digest):
                return content
        if self._published:
            return _published_content(self._published)
        raise NetworkUnavailable(
            f"The network {path} {'has changed' if path.is_file() else 'is missing'}. Put the file "
            f"whose SHA-256 is {self.digest} there, or in a folder that SFDL_NETWORKS names."
        )


def find_network(name: str) -> Network:
    """Find a network's file, which is downloaded if need be.

    Parameters
    ----------
    name : str
        "sface", "yunet", or the path of an ONNX file. A path may end with ":bgr" or ":rgb", and
        with the values that black and white take, as in ":0..1".

    Returns
    -------
    Network
        A reference that workers can read with no internet and no shared disk.

    Raises
    ------
    NetworkUnavailable
        If the file cannot be had.
    """
    _require_libraries()
    given = split_options(name)[0]
    path = Path(given).expanduser().absolute()
    if name in PUBLISHED:
        content = received.get(PUBLISHED[name].digest) or _published_content(PUBLISHED[name])
    elif not (content := _content(path) or _received_as(given)):
        raise NetworkUnavailable(f"There is no readable network at {path}. Check the path.")
    whole_name = name if name in PUBLISHED else f"{path}{name.removeprefix(given)}"
    network = Network(whole_name, hashlib.sha256(content).hexdigest())
    supplies[network.digest] = content
    if name not in PUBLISHED:
        supplies[f"{network.digest} {given}"] = b""
    return network


def _received_as(given: str) -> bytes:
    """A fit inside a task looks for its network again, by a path that only the client may have."""
    for digest, _, path in (key.partition(" ") for key in reversed(received)):
        if path == given:
            return received[digest]
    return b""


def names_a_face_network(name: str) -> bool:
    """Whether this is "sface" or an ONNX file's path."""
    return name == "sface" or bool(_FILE.fullmatch(name))


def split_options(name: str) -> tuple[str, bool, tuple[float, float] | None]:
    """A name's path, whether the network takes BGR, and the levels of black and white if stated."""
    path, options = found.groups() if (found := _FILE.fullmatch(name)) else (name, "")
    bgr, levels = False, None
    for option in options.lower().split(":")[1:]:
        if option in ("rgb", "bgr"):
            bgr = option == "bgr"
        elif (span := _LEVELS.fullmatch(option)) and float(span[1]) != float(span[2]):
            levels = float(span[1]), float(span[2])
        else:
            raise InputError(
                f"Unknown option {option!r} in {name}. After the path, give :rgb or :bgr, and the "
                "levels of black and white, such as :0..255, :0..1 or :-1..1."
            )
    return path, bgr, levels


def _require_libraries() -> None:
    """They are slow to import, and a process that only plans tasks needs none of them."""
    if not all(map(find_spec, ("huggingface_hub", "onnxruntime"))):
        raise NetworkUnavailable(
            'Networks need more packages. In the sfdl_dask checkout, run: pip install ".[networks]"'
        )


def _published_content(network: Published) -> bytes:
    if folder := hub.networks_folder():
        path = folder / network.file
        if content := _content(path, network.digest):
            return content
        fault = "does not have the published SHA-256" if path.is_file() else "is missing"
        raise network.unavailable(f"SFDL_NETWORKS is set, and {path} {fault}")
    kept = hub.cached(network)
    if content := (kept and _content(kept, network.digest)) or _content(
        hub.download(network, again=bool(kept)), network.digest
    ):
        return content
    raise network.unavailable("the hub's file does not have the published SHA-256")


def _content(path: Path, digest: str | None = None) -> bytes:
    """Nothing if the file cannot be read, or has another digest."""
    try:
        content = path.read_bytes() if path.is_file() else b""
    except OSError:
        return b""
    return content if digest in (None, hashlib.sha256(content).hexdigest()) else b""
