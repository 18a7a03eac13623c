"""Files that tasks need, by keys that hold their digests.

Each goes to a cluster once, instead of with every task.
"""

from typing import TYPE_CHECKING, Any
from weakref import WeakKeyDictionary

from sfdl_dask.runtime.cluster.checks import give_workers

if TYPE_CHECKING:
    from distributed import Client

supplies: dict[str, bytes] = {}  # what is put here reaches the workers before the next graph
received: dict[str, bytes] = {}  # those that a client sent to this process, oldest first
_delivered: "WeakKeyDictionary[Client, set[str]]" = WeakKeyDictionary()


def deliver_supplies(client: "Client") -> None:
    """Give every worker, and those that join later, the supplies of this process."""
    from distributed import WorkerPlugin

    class Supply(WorkerPlugin):  # local, so that `distributed` is imported only with a cluster
        def __init__(self, digest: str) -> None:
            self.name, self.content = f"sfdl-supply-{digest}", {digest: supplies[digest]}

        def setup(self, worker: Any) -> None:
            _receive(self.content)

    delivered = _delivered.setdefault(client, set())
    for digest in supplies.keys() - delivered:
        give_workers(client, Supply(digest))
        delivered.add(digest)


def _receive(content: dict[str, bytes]) -> None:
    supplies.update(content)
    received.update(content)
