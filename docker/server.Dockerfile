# The agent server, and the `cairn` command.
FROM python:3.14-slim-trixie
ENV PYTHONUNBUFFERED=1
WORKDIR /src

ARG TORCH_INDEX=https://download.pytorch.org/whl/cpu
COPY pyproject.toml constraints.txt README.md ./
RUN pip install --no-cache-dir --constraint constraints.txt --no-deps --index-url "$TORCH_INDEX" torch

COPY missions missions
COPY env_bridge env_bridge
COPY agent_server agent_server
RUN pip install --no-cache-dir --constraint constraints.txt ".[dashboard]"

# A new volume takes its owner from the directory that it is mounted on.
RUN useradd --create-home --uid 10001 cairn && install -d -o cairn /srv/keys /srv/bridge-keys /srv/control-keys /srv/runs
USER 10001
WORKDIR /home/cairn
