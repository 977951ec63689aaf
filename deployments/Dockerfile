# Build from the repository's root: docker build -f deployments/Dockerfile .
FROM python:3.14-slim

COPY pyproject.toml constraints.txt README.md /source/
COPY src /source/src
COPY flows /source/flows
COPY tasks /source/tasks
COPY schemas /source/schemas
COPY deployments /source/deployments
# LightGBM needs OpenMP.
RUN apt-get update && apt-get install -y --no-install-recommends libgomp1 \
    && rm -rf /var/lib/apt/lists/*
RUN pip install --no-cache-dir -c /source/constraints.txt /source \
    && useradd --create-home pulse990 \
    && install -d -o pulse990 /data

USER pulse990
WORKDIR /data
ENV PULSE990_HOME=/data DO_NOT_TRACK=1 PREFECT_SERVER_ANALYTICS_ENABLED=false
CMD ["pulse990", "--help"]
