"""The published networks, from $SFDL_NETWORKS or else from the Hugging Face hub."""

import os
import time
from concurrent.futures import Future, wait
from pathlib import Path
from threading import Thread
from typing import Any, NamedTuple

from sfdl_dask.errors import InputError

PATIENCE = 8.0  # seconds for which the hub may send nothing


class NetworkUnavailable(InputError):
    """A network's file cannot be had. The message gives the cause and the remedy."""


class Published(NamedTuple):
    repository: str
    file: str
    digest: str  # SHA-256
    threshold: float | None = None  # the publisher's lowest cosine of one person's faces

    def unavailable(self, cause: str) -> NetworkUnavailable:
        return NetworkUnavailable(
            f"The network {self.file} cannot be had: {cause}. Download it from "
            f"https://huggingface.co/{self.repository} into a folder, and set SFDL_NETWORKS to "
            "that folder."
        )


PUBLISHED = {
    "yunet": Published(
        "opencv/face_detection_yunet",
        "face_detection_yunet_2023mar.onnx",
        "8f2383e4dd3cfbb4553ea8718107fc0423210dc964f9f4280604804ed2552fa4",
    ),
    "sface": Published(
        "opencv/face_recognition_sface",
        "face_recognition_sface_2021dec_int8bq.onnx",
        "fb143eea07838aa532d1c95df5f69899974ea0140e1fba05e94204be13ed74ee",
        threshold=0.363,
    ),
}


def networks_folder() -> Path | None:
    """The folder that the user has named in place of the hub."""
    folder = os.environ.get("SFDL_NETWORKS")
    return Path(folder).expanduser() if folder else None


def cached(network: Published) -> Path | None:
    """Where an earlier download put the file."""
    from huggingface_hub import try_to_load_from_cache

    path = try_to_load_from_cache(network.repository, network.file)
    return Path(path) if isinstance(path, str) else None


def download(network: Published, *, again: bool) -> Path:
    """Fetch the file into the hub's cache, over the copy there if `again`.

    The client's own timeouts yield to the environment's and add up over its retries, so it runs
    in a thread, which is left behind once nothing has arrived for `PATIENCE` seconds.
    """
    from huggingface_hub import hf_hub_download
    from huggingface_hub.utils import tqdm

    outcome: Future[str] = Future()
    heard = [time.monotonic()]

    class Progress(tqdm):
        def update(self, n: Any = 1) -> Any:
            heard[0] = time.monotonic()
            return super().update(n)

    def fetch() -> None:
        try:
            options: dict[str, Any] = {"force_download": again, "tqdm_class": Progress}
            outcome.set_result(hf_hub_download(network.repository, network.file, **options))
        except Exception as error:
            outcome.set_exception(error)

    Thread(target=fetch, daemon=True).start()
    while not wait([outcome], timeout=0.1).done:
        if time.monotonic() - heard[0] > PATIENCE:
            raise network.unavailable(f"the hub sent nothing for {PATIENCE:g} seconds")
    if error := outcome.exception():
        reason = str(error.__cause__ or error).strip().partition("\n")[0].rstrip(".")
        raise network.unavailable(f"the download failed ({reason})") from error
    return Path(outcome.result())
