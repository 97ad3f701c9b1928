# From the top of the repository:
#   docker build -f k8s/Dockerfile --target launcher -t hvdrun-launcher .
#   docker build -f k8s/Dockerfile --target worker --build-arg GPU=cuda -t hvdrun-worker .

# The workers' GPUs: none, cuda, rocm or xpu. This chooses PyTorch's build; hvdrun's serves all.
ARG GPU=none
# With GPU=rocm, the release of ROCm that PyTorch is built for.
ARG ROCM_VERSION=7.0

FROM debian:bookworm-slim AS build
COPY scripts/packages/apt-demo.txt /tmp/
RUN apt-get update && grep -v '^#' /tmp/apt-demo.txt \
    | xargs apt-get install -y --no-install-recommends \
      ca-certificates libboost1.81-dev libopenmpi-dev
# Debian's pip 23.0 discards some of the wheels on PyTorch's index.
RUN python3 -m venv --upgrade-deps /opt/venv
COPY . /src
RUN /opt/venv/bin/pip install --no-cache-dir /src -C cmake.define.HVDRUN_OPENMPI=ON \
    && /opt/venv/bin/pip install --no-cache-dir /src/python/alias

# No Python, framework, MPI or GPU library: the workers are probed, and run everything.
FROM debian:bookworm-slim AS launcher
RUN apt-get update \
    && apt-get install -y --no-install-recommends libssh-4 libyaml-cpp0.7 openssh-client \
    && rm -rf /var/lib/apt/lists/* \
    && useradd --create-home --uid 1000 mpiuser \
    && ln -s hvdrun /usr/local/bin/horovodrun
COPY --from=build /opt/venv/bin/hvdrun /opt/venv/bin/hvdrun-agent /usr/local/bin/
COPY k8s/ssh_config /etc/ssh/ssh_config
ENTRYPOINT ["hvdrun"]

FROM debian:bookworm-slim AS worker
RUN apt-get update && apt-get install -y --no-install-recommends \
      ca-certificates libgloo0 libssh-4 libyaml-cpp0.7 openmpi-bin openssh-server python3 tini \
    && rm -rf /var/lib/apt/lists/* /etc/ssh/ssh_host_* \
    && useradd --create-home --uid 1000 --password '*' mpiuser \
    && mkdir -p /run/sshd
COPY --from=build /opt/venv /opt/venv
ENV PATH=/opt/venv/bin:$PATH
ARG GPU
ARG ROCM_VERSION
# In place of the index that GPU chooses.
ARG TORCH_INDEX
RUN case $GPU in \
      none) index=https://download.pytorch.org/whl/cpu ;; \
      cuda) index=https://pypi.org/simple ;; \
      rocm) index=https://download.pytorch.org/whl/rocm$ROCM_VERSION ;; \
      xpu) index=https://download.pytorch.org/whl/xpu ;; \
      *) echo "GPU is '$GPU'; it must be none, cuda, rocm or xpu" >&2; exit 2 ;; \
    esac \
    && pip install --no-cache-dir --index-url "${TORCH_INDEX:-$index}" torch \
    && pip install --no-cache-dir scikit-learn
# This image is the launcher too, where the launcher pod runs ranks.
COPY k8s/ssh_config k8s/sshd_config /etc/ssh/
COPY examples /opt/examples
# An sshd that is process 1 erases the only copy of the container's variables, which ranks need.
# The operator replaces CMD, so the manifests repeat this.
CMD ["tini", "--", "/usr/sbin/sshd", "-De"]
