# Targets: cpu (the default), gpu, train and demo. BASE is any Debian image with Python 3.11 or later.
ARG BASE=python:3.11.13-slim-bookworm
ARG GPU_BASE=nvidia/cuda:13.0.2-cudnn-runtime-ubuntu24.04

FROM ${BASE} AS wheel
WORKDIR /source
COPY pyproject.toml requirements.lock README.md LICENSE ./
COPY service service
COPY training training
COPY models models
COPY examples examples
RUN python3 -m venv /opt/build \
 && /opt/build/bin/pip wheel --no-cache-dir --no-deps --wheel-dir /wheel . \
 && cp requirements.lock /wheel


FROM ${BASE} AS cpu-packages
COPY --from=wheel /wheel /wheel
RUN python3 -m venv /opt/fieldgate \
 && /opt/fieldgate/bin/pip install --no-cache-dir --constraint /wheel/requirements.lock /wheel/*.whl

FROM cpu-packages AS demo-packages
RUN /opt/fieldgate/bin/pip install --no-cache-dir --constraint /wheel/requirements.lock scipy

FROM cpu-packages AS train-packages
RUN /opt/fieldgate/bin/pip install --no-cache-dir --constraint /wheel/requirements.lock \
    "$(echo /wheel/*.whl)[formats,train]"


FROM ${GPU_BASE} AS gpu-python
RUN apt-get update \
 && DEBIAN_FRONTEND=noninteractive apt-get install --yes --no-install-recommends python3 python3-venv \
 && rm -rf /var/lib/apt/lists/*

# The two onnxruntime wheels overwrite each other, so one takes the other's place.
FROM gpu-python AS gpu-packages
COPY --from=wheel /wheel /wheel
RUN python3 -m venv /opt/fieldgate \
 && /opt/fieldgate/bin/pip install --no-cache-dir --constraint /wheel/requirements.lock /wheel/*.whl \
 && /opt/fieldgate/bin/pip uninstall --yes onnxruntime \
 && /opt/fieldgate/bin/pip install --no-cache-dir --no-deps \
    "$(sed -n 's/^onnxruntime==\([^ ]*\).*/onnxruntime-gpu==\1/p' /wheel/requirements.lock)"


# Torch's Linux wheel brings its own CUDA libraries, so this image trains on either device. It compiles
# some CUDA products as it runs, with the C compiler and Python's headers.
FROM ${BASE} AS train
RUN headers=$(python3 -c "import sysconfig; print(sysconfig.get_path('include'))") \
 && apt-get update \
 && DEBIAN_FRONTEND=noninteractive apt-get install --yes --no-install-recommends gcc libc6-dev \
    $(test -f "$headers/Python.h" || echo python3-dev) \
 && rm -rf /var/lib/apt/lists/*
COPY --from=train-packages /opt/fieldgate /opt/fieldgate
ENV PATH=/opt/fieldgate/bin:$PATH ORT_DISABLE_TELEMETRY=1 HOME=/tmp USER=fieldgate
USER 10001:10001
WORKDIR /data
ENTRYPOINT ["fieldgate"]
CMD ["--help"]


FROM ${BASE} AS demo
COPY --from=demo-packages /opt/fieldgate /opt/fieldgate
COPY deploy/demo.py /opt/demo.py
ENV PATH=/opt/fieldgate/bin:$PATH ORT_DISABLE_TELEMETRY=1 PYTHONUNBUFFERED=1 OMP_NUM_THREADS=1
USER 10001:10001
ENTRYPOINT ["python", "/opt/demo.py"]


FROM gpu-python AS gpu
COPY --from=gpu-packages /opt/fieldgate /opt/fieldgate
COPY deploy/healthcheck.py /opt/healthcheck.py
ENV PATH=/opt/fieldgate/bin:$PATH ORT_DISABLE_TELEMETRY=1 FIELDGATE_HOST=0.0.0.0 \
    FIELDGATE_DEVICE=cuda CUDA_CACHE_PATH=/tmp/cuda XDG_STATE_HOME=/state
RUN install --directory --mode 1777 /state
VOLUME /state
USER 10001:10001
EXPOSE 8000
HEALTHCHECK --interval=10s --timeout=5s --start-period=120s CMD ["python", "/opt/healthcheck.py"]
ENTRYPOINT ["fieldgate"]
CMD ["serve", "--device", "cuda"]


FROM ${BASE} AS cpu
COPY --from=cpu-packages /opt/fieldgate /opt/fieldgate
COPY deploy/healthcheck.py /opt/healthcheck.py
ENV PATH=/opt/fieldgate/bin:$PATH ORT_DISABLE_TELEMETRY=1 FIELDGATE_HOST=0.0.0.0 XDG_STATE_HOME=/state
RUN install --directory --mode 1777 /state
VOLUME /state
USER 10001:10001
EXPOSE 8000
HEALTHCHECK --interval=10s --timeout=5s --start-period=20s CMD ["python", "/opt/healthcheck.py"]
ENTRYPOINT ["fieldgate"]
CMD ["serve"]
