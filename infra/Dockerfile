# One image for Prefect's server and workers, Dask and the command line. From the repository's root:
#   docker build --file infra/Dockerfile --tag evalstack .
FROM python:3.11-slim-bookworm AS build
ARG EXTRAS=local,postgres,dask
# PyPI's PyTorch brings several GB of CUDA.
ARG TORCH_INDEX=https://download.pytorch.org/whl/cpu
ENV PATH=/opt/evalstack/bin:$PATH
WORKDIR /source
COPY constraints.txt ./
# hadolint ignore=DL3013
RUN python -m venv /opt/evalstack \
    && case "$EXTRAS" in *local*) \
        pip install --no-cache-dir --constraint constraints.txt --no-deps --index-url "$TORCH_INDEX" torch ;; \
    esac
COPY pyproject.toml README.md ./
COPY src src
RUN pip install --no-cache-dir --constraint constraints.txt ".[$EXTRAS]"

FROM python:3.11-slim-bookworm
# Debian keeps only the latest build of a package, so a pin would soon fail.
# hadolint ignore=DL3008
RUN apt-get update \
    && apt-get install --yes --no-install-recommends git openssh-client tini \
    && rm -rf /var/lib/apt/lists/* \
    && useradd --uid 10001 --user-group --create-home evalstack \
    && install -d -o evalstack -g evalstack /workspace /home/evalstack/.cache
COPY --from=build /opt/evalstack /opt/evalstack
WORKDIR /workspace
COPY flows flows
COPY registry registry
COPY specs specs
COPY tasks tasks
# The server copies its UI before serving it, by default into site-packages, which is not ours to write.
ENV PATH=/opt/evalstack/bin:$PATH \
    PYTHONUNBUFFERED=1 \
    DO_NOT_TRACK=1 \
    PREFECT_SERVER_ANALYTICS_ENABLED=false \
    PREFECT_CLOUD_ENABLE_ORCHESTRATION_TELEMETRY=false \
    PREFECT_SERVER_UI_STATIC_DIRECTORY=/tmp/prefect-ui
USER 10001:10001
ENTRYPOINT ["tini", "--"]
CMD ["evalstack", "--help"]
