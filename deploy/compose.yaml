# A scheduler, workers and one command in containers, with no port published. SFDL_DATA is a folder
# with grid.toml and its stores.
#
#   sfdl certificates certs
#   export SFDL_TLS=$PWD/certs SFDL_DATA=$PWD/data SFDL_USER=$(id -u):$(id -g)
#   docker compose -f deploy/compose.yaml up --build --exit-code-from job
name: sfdl

x-sfdl: &sfdl
  build:
    context: ..
    dockerfile: deploy/Dockerfile
  init: true
  user: ${SFDL_USER:?Set SFDL_USER to the owner of the data, as UID:GID}
  cap_drop: [ALL]
  environment:
    SFDL_TLS: /tls
    DASK_DISTRIBUTED__COMM__TIMEOUTS__CONNECT: 60s # the scheduler may still be starting
  volumes:
    - ${SFDL_TLS:?Set SFDL_TLS to the absolute path of the certificates}:/tls:ro
    - ${SFDL_DATA:?Set SFDL_DATA to the absolute path of the data}:/data

services:
  scheduler:
    <<: *sfdl
    command: [scheduler]
  worker:
    <<: *sfdl
    command: [worker, "tls://scheduler:8786"]
    depends_on: [scheduler]
  job:
    <<: *sfdl
    command: [sweep, /data/grid.toml, /data/results, --scheduler, "tls://scheduler:8786"]
    depends_on: [scheduler, worker]

networks:
  default:
    internal: true # remove this to reach S3, or to download a network
