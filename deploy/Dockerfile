# From the checkout's root:  docker build -f deploy/Dockerfile -t sfdl .
# Run it as the owner of the data, which is closed to others:
#   docker run --user "$(id -u):$(id -g)" --volume "$PWD:/data" sfdl train faces.zarr model.zarr
ARG BASE=python:3.12-slim
FROM ${BASE}

COPY pyproject.toml README.md /src/
COPY sfdl_dask /src/sfdl_dask
RUN python3 -m venv /opt/sfdl && /opt/sfdl/bin/pip install --no-cache-dir "/src[s3,video,matlab]"

# Any user can run the image: all that it writes of its own goes to /tmp.
ENV PATH=/opt/sfdl/bin:$PATH HOME=/tmp NUMBA_CACHE_DIR=/tmp/numba
USER 1000:1000
WORKDIR /data
ENTRYPOINT ["sfdl"]
