# From the repository's root: docker build -f deploy/Dockerfile -t joiner:0.1.0 .

FROM python:3.11-slim AS build
WORKDIR /src
COPY pyproject.toml requirements.txt README.md ./
COPY services services
COPY shared shared
RUN python -m venv --without-pip /opt/joiner
RUN python -m pip --python /opt/joiner/bin/python install --no-cache-dir --constraint requirements.txt .

# Services never install programs, and that library is large.
FROM build AS trimmed
RUN python -m pip --python /opt/joiner/bin/python uninstall --yes py-rattler

FROM build AS programs
RUN JOINER_CACHE_DIR=/opt/programs /opt/joiner/bin/python -P -m services.cli.stack.install etcd kubernetes-server kubernetes-client

FROM python:3.11-slim AS base
COPY --from=trimmed /opt/joiner /opt/joiner
# New volumes take their owner from these folders.
RUN useradd --uid 65532 --user-group --no-create-home joiner \
    && install -d -o joiner -g joiner /var/lib/joiner /run/joiner
ENV PATH=/opt/joiner/bin:$PATH PYTHONUNBUFFERED=1

# Only for docker-compose.yml: Joiner's image with etcd and Kubernetes.
FROM base AS control-plane
COPY --from=programs /opt/programs /opt/programs
ENV JOINER_CACHE_DIR=/opt/programs PATH=$PATH:/opt/programs/kubernetes-client/bin
USER 65532:65532

FROM base AS joiner
USER 65532:65532
ENTRYPOINT ["joiner"]
CMD ["--help"]
