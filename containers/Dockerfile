# Three images: --target cpu, cuda or airflow. Build from the repository's root.
# BASE is any image with Python 3.14 and its venv module.
ARG BASE=docker.io/library/python:3.14-slim-trixie

FROM ${BASE} AS libraries
ENV PATH=/opt/venv/bin:$PATH PIP_CONSTRAINT=/src/constraints.txt PIP_NO_CACHE_DIR=1
WORKDIR /src
COPY pyproject.toml constraints.txt containers/requirements.py ./
RUN python3 -m venv /opt/venv && python requirements.py > shared.txt && pip install -r shared.txt

FROM libraries AS cpu-libraries
ARG TORCH_INDEX=https://download.pytorch.org/whl/cpu
RUN pip install --index-url "$TORCH_INDEX" torch torchvision
COPY README.md ./
COPY tasks tasks
# A Kubeflow step needs kfp's executor, and none of its clients.
RUN pip install . && pip install --no-deps kfp

# PyPI's torch brings the CUDA libraries, and the container runtime brings the driver.
FROM libraries AS cuda-libraries
RUN pip install torch torchvision
COPY README.md ./
COPY tasks tasks
RUN pip install . && pip install --no-deps kfp

FROM libraries AS airflow-libraries
RUN python requirements.py airflow kubernetes > airflow.txt \
 && pip install -r airflow.txt "apache-airflow[postgres]"
COPY README.md ./
COPY tasks tasks
RUN pip install --no-deps .

# Hugging Face names to bake in, separated by spaces.
FROM libraries AS models
ARG MODELS=""
RUN mkdir /opt/models && for model in $MODELS; do \
      HF_HUB_DISABLE_TELEMETRY=1 hf download "$model" --cache-dir /opt/models \
        --include "*.json" --include "*.safetensors" || exit; \
    done

FROM ${BASE} AS runtime
ARG MODELS=""
ENV PATH=/opt/venv/bin:$PATH HOME=/home/stillery PYTHONUNBUFFERED=1 \
    HF_HUB_CACHE=/opt/models HF_HUB_OFFLINE=${MODELS:+1} HF_HUB_DISABLE_TELEMETRY=1 DO_NOT_TRACK=1
RUN useradd --uid 10001 --create-home stillery
COPY --from=models --chown=10001:10001 /opt/models /opt/models
# A number, so that Kubernetes can tell that it is not root.
USER 10001
WORKDIR /home/stillery

FROM runtime AS airflow
ENV AIRFLOW_HOME=/home/stillery AIRFLOW__CORE__DAGS_FOLDER=/opt/dags \
    AIRFLOW__CORE__LOAD_EXAMPLES=False
COPY --from=airflow-libraries /opt/venv /opt/venv
COPY dags /opt/dags
CMD ["airflow", "scheduler"]

FROM runtime AS cuda
# `video` brings the driver's decoder.
ENV NVIDIA_DRIVER_CAPABILITIES=compute,utility,video
COPY --from=cuda-libraries /opt/venv /opt/venv
CMD ["dask", "worker", "--nthreads", "4", "--memory-limit", "0"]

FROM runtime AS cpu
COPY --from=cpu-libraries /opt/venv /opt/venv
CMD ["dask", "worker", "--nthreads", "4", "--memory-limit", "0"]
