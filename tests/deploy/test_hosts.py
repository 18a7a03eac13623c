"""Several hosts, each a network namespace, with the store and the results on S3."""

import pytest
from deploy_support import (
    S3_SECRET,
    SFDL,
    SOONER,
    assert_as_undisturbed,
    copy,
    start_s3,
    write_sweep,
)

pytestmark = pytest.mark.servers


def test_a_sweep_across_hosts_survives_a_worker_that_is_cut_off(network, store, certificates):
    storage, head, near, far, laptop = map(network.add, ("s3", "head", "near", "far", "laptop"))
    variables, bucket = start_s3(storage, storage.ip)
    for host in (head, near, far, laptop):
        host.env |= SOONER | {"SFDL_TLS": str(certificates)} | ({} if host is head else variables)
    copy(laptop, store, "s3://faces/faces.zarr")

    scheduler = head.start(*SFDL, "scheduler")
    assert scheduler.until(lambda: scheduler.out.strip()) == f"tls://{head.ip}:8786"
    workers = [host.start(*SFDL, "worker", "head", "--workers", 1) for host in (near, far)]
    for worker in workers:
        worker.until(lambda worker=worker: "Registered to" in worker.err)

    # All that another host can reach asks for a certificate.
    assert {s for s in network.listening(head) if s[0] != "127.0.0.1"} == {(head.ip, "8786")}
    reachable = [s for s in network.listening(far) if s[0] != "127.0.0.1"]
    assert [ip for ip, _ in reachable] == [far.ip] * 2  # the worker and its nanny
    for ip, port in ((head.ip, 8786), *reachable):
        asked = laptop.run("openssl", "s_client", "-connect", f"{ip}:{port}", "-quiet", status=1)
        assert "certificate required" in asked.err

    grid = write_sweep(network.folder, "s3://faces/faces.zarr", points=12)
    command = (*SFDL, "sweep", grid, "s3://faces/results", "--scheduler")
    refused = laptop.run(*command, "tcp://head:8786", SFDL_TLS="", status=2)
    assert "Cannot reach a scheduler" in refused.err

    sweep = laptop.start(*command, "tls://head:8786")
    sweep.until(lambda: len(list(bucket.glob("results/cells/*"))) >= 3)
    network.cut_off(far)
    assert len(list(bucket.glob("results/cells/*"))) < 36
    assert sweep.wait() == 0, sweep.err
    assert f"Removing worker 'tls://{far.ip}" in scheduler.err  # it held work, which was redone

    copy(laptop, "s3://faces/results", network.folder / "results")
    assert_as_undisturbed(network.folder / "results", grid, store)
    assert not any(S3_SECRET in p.out + p.err for p in (scheduler, *workers, sweep))


def test_a_worker_never_listens_on_the_network_without_tls(network):
    head, node = network.add("head"), network.add("node")
    refused = node.run(*SFDL, "worker", f"tcp://{head.ip}:8786", status=2)
    assert "Without TLS" in refused.err
