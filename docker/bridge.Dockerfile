# The bridge and the stand-in. No torch.
FROM python:3.14-slim-trixie
ENV PYTHONUNBUFFERED=1
WORKDIR /src

COPY pyproject.toml constraints.txt README.md ./
RUN pip install --no-cache-dir pip==26.3.1 \
    && pip install --no-cache-dir --constraint constraints.txt --group bridge

COPY missions missions
COPY env_bridge env_bridge
COPY agent_server agent_server
RUN pip install --no-cache-dir --no-deps .

# A new volume takes its owner from the directory that it is mounted on.
RUN useradd --create-home --uid 10001 cairn && install -d -o cairn /srv/bridge-keys
USER 10001
WORKDIR /home/cairn
