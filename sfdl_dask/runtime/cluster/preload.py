"""What the workers' fork server runs when it starts. Never import it anywhere else."""

import os
import signal
from importlib import import_module

from sfdl_dask.runtime.cluster.launch import ONE_THREAD
from sfdl_dask.runtime.stopping import STOP_SIGNALS


def _in_worker() -> None:
    signal.signal(signal.SIGTERM, signal.SIG_DFL)


# Terminals and Slurm signal every process. The one that started the workers stops them.
for _number in STOP_SIGNALS:
    signal.signal(_number, signal.SIG_IGN)
signal.pthread_sigmask(signal.SIG_UNBLOCK, STOP_SIGNALS)
os.register_at_fork(after_in_child=_in_worker)
os.environ.update(ONE_THREAD)

for _module in ("sfdl_dask.runtime.cluster.worker", "sfdl_dask.runtime.tasks", "scipy.linalg"):
    import_module(_module)
