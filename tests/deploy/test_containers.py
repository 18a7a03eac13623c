"""The container templates, judged by the real tools.

No container engine or kubelet runs: what each container would run is run directly, in a network
namespace with the container's host name.
"""

import base64
import json
import re
import subprocess
import sys
from pathlib import Path

import pytest
from deploy_support import (
    ROOT,
    SERVERS,
    SFDL,
    Host,
    assert_as_undisturbed,
    copy,
    program,
    start_s3,
    write_sweep,
)  # fmt: skip

pytestmark = pytest.mark.servers

DEPLOY = ROOT / "deploy"


def start_container(host, arguments, variables, mounts):
    """`mounts` maps a path in the container to a folder here."""

    def outside(text):
        return re.sub(r"^/\w+", lambda top: str(mounts.get(top[0], top[0])), text)

    variables = {name: outside(value) for name, value in variables.items()}
    return host.start("sfdl", *map(outside, arguments), **variables)


def misspelt(template, right, wrong, folder):
    assert right in template.read_text()
    (folder / template.name).write_text(template.read_text().replace(right, wrong))
    return folder / template.name


def test_compose(network, store, certificates, tmp_path):
    compose, laptop = program("docker-compose", "kubernetes"), network.add("laptop")
    laptop.env |= {"SFDL_TLS": str(certificates), "SFDL_DATA": str(tmp_path), "SFDL_USER": "0:0"}
    wrong = misspelt(DEPLOY / "compose.yaml", "depends_on", "depend_on", tmp_path)
    assert "depend_on" in laptop.run(compose, "-f", wrong, "config", status=1).err
    resolved = laptop.run(compose, "-f", DEPLOY / "compose.yaml", "config", "--format", "json")
    services, grid = json.loads(resolved.out)["services"], write_sweep(tmp_path, store)

    hosts, running = {name: network.add(name) for name in services}, {}
    for name, service in services.items():
        assert not {"ports", "network_mode"} & set(service)
        assert Path(service["build"]["context"], service["build"]["dockerfile"]).is_file()
        mounts = {volume["target"]: volume["source"] for volume in service["volumes"]}
        command, variables = service["command"], service["environment"]
        running[name] = start_container(hosts[name], command, variables, mounts)
    assert running["job"].wait() == 0, running["job"].err
    assert_as_undisturbed(tmp_path / "results", grid, store)


class Kubernetes:
    """An API server with the Dask operator, on the loopback of a host of its own."""

    def __init__(self, host):
        self.host, folder = host, host.folder
        host.env |= {"KUBECONFIG": str(folder / "kubeconfig"), "HOME": str(folder)}
        host.run("openssl", "genrsa", "-out", "accounts.key")
        (folder / "tokens.csv").write_text("test-token,admin,admin,system:masters\n")
        host.start(program("etcd", "kubernetes"), "--data-dir=etcd", "--unsafe-no-fsync")
        server = host.start(
            program("kube-apiserver", "kubernetes"), "--etcd-servers=http://127.0.0.1:2379",
            "--bind-address=127.0.0.1", f"--advertise-address={host.ip}", "--cert-dir=api",
            "--token-auth-file=tokens.csv", "--service-account-issuer=sfdl",
            "--service-account-key-file=accounts.key",
            "--service-account-signing-key-file=accounts.key",
            "--service-cluster-ip-range=10.78.0.0/24", "--disable-admission-plugins=ServiceAccount",
        )  # fmt: skip
        authority = folder / "api" / "apiserver.crt"
        server.until(authority.exists)
        for setting in (
            f"set-cluster test --server=https://127.0.0.1:6443 --certificate-authority={authority}",
            "set-credentials admin --token=test-token",
            "set-context test --cluster=test --user=admin --namespace=default",
            "use-context test",
        ):
            self("config", *setting.split())
        server.until(lambda: self("get", "--raw=/readyz", status=None).out == "ok", interval=2)
        (definitions,) = (SERVERS / "operator").glob("**/dask-kubernetes-operator/crds")
        self("create", "-f", definitions)
        self("wait", "--for=condition=established", "crd", "--all", "--timeout=120s")
        self.operator = host.start(
            program("kopf", "operator"), "run", "--standalone", "--namespace=default",
            "-m", "dask_kubernetes.operator.controller",
        )  # fmt: skip

    def __call__(self, *arguments, **options):
        return self.host.run(program("kubectl", "kubernetes"), *arguments, **options)

    def get(self, *what):
        return json.loads(self("get", *what, "--output=json").out)

    def data(self, kind, name):
        found = self.get(kind, name)["data"]
        return {
            k: base64.b64decode(v).decode() if kind == "secret" else v for k, v in found.items()
        }

    def start_pod(self, host, pod):
        (container,), folders = pod["containers"], {}
        assert not pod.get("hostNetwork") and "hostPort" not in json.dumps(container)
        for volume in pod["volumes"]:
            folder = folders[volume["name"]] = host.folder / f"{host.space}-{volume['name']}"
            folder.mkdir()
            if secret := volume.get("secret"):
                files = self.data("secret", secret["secretName"])
            else:
                files = self.data("configmap", volume["configMap"]["name"])
            for name, text in files.items():
                (folder / name).write_text(text)
        variables = {variable["name"]: variable["value"] for variable in container["env"]}
        for source in container.get("envFrom", ()):
            variables |= self.data("secret", source["secretRef"]["name"])
        mounts = {mount["mountPath"]: folders[mount["name"]] for mount in container["volumeMounts"]}
        return start_container(host, container["args"], variables, mounts)


def test_the_dask_job(network, store, tmp_path):
    storage, laptop = network.add("s3"), network.add("laptop")
    variables, _ = start_s3(storage, storage.ip)
    laptop.env |= variables
    copy(laptop, store, "s3://faces/faces.zarr")
    grid, template = write_sweep(tmp_path, "s3://faces/faces.zarr"), DEPLOY / "daskjob.yaml"
    (tmp_path / "s3.env").write_text("".join(f"{k}={v}\n" for k, v in variables.items()))

    kubectl = Kubernetes(laptop)
    kubectl("label", "namespace", "default", "pod-security.kubernetes.io/enforce=restricted")
    wrong = misspelt(template, "volumeMounts", "volumeMount", tmp_path)
    assert "unknown field" in kubectl("apply", "-f", wrong, status=1).err
    for line in re.findall(r"^#   (.+)", template.read_text(), re.MULTILINE):  # as documented
        name, *arguments = line.replace("deploy/", f"{DEPLOY}/").split()
        kubectl(*arguments) if name == "kubectl" else laptop.run(*SFDL, *arguments)

    def created():
        objects = kubectl.get("pods,deployments,services", "-l", "dask.org/cluster-name=sfdl")
        return objects["items"] if len(objects["items"]) == 5 else None

    runner, *deployments, service = kubectl.operator.until(created, interval=2)
    kubectl.operator.popen.kill()
    assert service["spec"]["type"] == "ClusterIP"
    assert [port["port"] for port in service["spec"]["ports"]] == [8786]
    for number, deployment in enumerate(deployments):
        pod = deployment["spec"]["template"]
        served = service["spec"]["selector"].items() <= pod["metadata"]["labels"].items()
        host = network.add(service["metadata"]["name"] if served else f"worker{number}")
        kubectl.start_pod(host, pod["spec"])
    job = kubectl.start_pod(network.add("runner"), runner["spec"])
    laptop.stop()
    assert job.wait() == 0, job.err
    copy(laptop, "s3://faces/results", tmp_path / "results")
    assert_as_undisturbed(tmp_path / "results", grid, store)


def test_the_dockerfile(tmp_path, store):
    """Buildah builds it. In place of a registry's base image stands this host's Python."""
    host, wheels = Host(tmp_path), tmp_path / "wheels"
    (project,) = re.findall(r'"/src(\[.*\])"', (DEPLOY / "Dockerfile").read_text())
    pip = (sys.executable, "-m", "pip", "download", "--quiet", "--dest", wheels)
    subprocess.run([*pip, f"{ROOT}{project}", "hatchling"], check=True)

    base = tmp_path / "base"
    (base / "root" / "tmp").mkdir(parents=True)
    (base / "root" / "tmp").chmod(0o1777)
    for name in ("bin", "lib", "lib64"):
        (base / "root" / name).symlink_to(f"usr/{name}")
    (base / "Dockerfile").write_text(f"""FROM scratch
        COPY root /
        ENV PATH={sys.base_prefix}/bin:/usr/bin PIP_NO_INDEX=1 PIP_FIND_LINKS={wheels}""")
    buildah = (program("buildah"), "--storage-driver=vfs", "--root=images", "--runroot=run")
    lent = ["--isolation=chroot", *(f"-v={p}:{p}:ro" for p in {"/usr", sys.base_prefix, wheels})]
    try:
        host.run(*buildah, "build", "--tag=base", base)
        host.run(
            *buildah, "build", *lent, "--pull=never", "--build-arg=BASE=localhost/base",
            "--tag=sfdl", "-f", DEPLOY / "Dockerfile", ROOT, seconds=900,
        )  # fmt: skip
        image = json.loads(host.run(*buildah, "inspect", "sfdl").out)["OCIv1"]["config"]
        assert image["User"] == "1000:1000" and "ExposedPorts" not in image
        container = host.run(*buildah, "from", "--pull=never", "sfdl").out.strip()
        run = (*buildah, "run", *lent, f"-v={store}:/data/faces.zarr:ro", container, "--")
        trained = host.run(
            *run, *image["Entrypoint"], "train", "faces.zarr", "/tmp/model.zarr", "--workers", 1,
            "--preset", "paper", "--set", "n_atoms=3", "--set", "max_iter=5000", "--set", "tol=0.1",
            seconds=600,
        )  # fmt: skip
        assert "trained on 24 sets" in trained.out and "threads" not in trained.err
        host.run(*run, *image["Entrypoint"], "certificates", "/tmp/certs")
    finally:
        host.stop()
        for command in ("rm", "rmi"):
            host.run(*buildah, command, "--all")
