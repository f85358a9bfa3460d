# The image of the scheduler and the workers. Build it from the top of the repository:
#
#     docker build -f cluster/kubernetes/Dockerfile -t REGISTRY/mclogit-dask .
#
# Dask needs the same minor version of Python here as on the client.
ARG PYTHON=3.15
FROM python:${PYTHON}-slim

COPY pyproject.toml README.md LICENSE /source/
COPY mclogit_dask /source/mclogit_dask
RUN pip install --no-cache-dir /source

USER 10000
WORKDIR /tmp
ENV NUMBA_CACHE_DIR=/tmp/numba
