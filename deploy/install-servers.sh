#!/bin/bash
# Installs the servers that tests/deploy starts, into $SFDL_SERVERS (default: .servers in the checkout).
#
#   deploy/install-servers.sh s3    MinIO alone; needs micromamba
#   deploy/install-servers.sh all   also Slurm, Kubernetes, Compose and Buildah; needs root on Debian
set -euo pipefail
servers=${SFDL_SERVERS:-$(cd "$(dirname "$0")/.." && pwd)/.servers}

from_conda_forge() { # FOLDER PROGRAM PACKAGE...
    [[ -x $servers/$1/bin/$2 ]] || micromamba create -y -q -p "$servers/$1" -c conda-forge "${@:3}"
}

[[ ${1:-} =~ ^(s3|all)$ ]] || { echo "Usage: $0 s3|all" >&2; exit 2; }
from_conda_forge s3 minio minio-server
[[ $1 == all ]] || exit 0

from_conda_forge kubernetes kubectl kubernetes-server kubernetes-client etcd docker-compose
if [[ ! -x $servers/operator/bin/kopf ]]; then
    python3 -m venv "$servers/operator"
    "$servers/operator/bin/pip" install -q dask-kubernetes
fi
apt-get update -qq
DEBIAN_FRONTEND=noninteractive apt-get install -y -qq --no-install-recommends \
    slurmctld slurmd slurm-client munge iproute2 buildah openssl
