# The image of both the workers and the front. Add the programs that your agents' shell commands need.
FROM python:3.12-slim
RUN apt-get update && apt-get install -y --no-install-recommends git && rm -rf /var/lib/apt/lists/*

COPY pyproject.toml requirements.lock README.md LICENSE /leviath/
COPY src /leviath/src
RUN pip install --no-cache-dir --constraint /leviath/requirements.lock '/leviath[cluster]'

RUN useradd --create-home lev && install -d -o lev -m 700 /home/lev/.leviath /work
COPY --chown=lev --chmod=600 examples/cluster/config.toml /home/lev/.leviath/
USER lev
WORKDIR /work
ENTRYPOINT ["lev"]
