# Pilothouse alone. Build an operator's image from this one: see docs/deployment.md.
FROM python:3.13-slim AS build
ARG EXTRAS=postgres
COPY . /source
RUN python -m venv /opt/pilothouse \
    && /opt/pilothouse/bin/pip install --no-cache-dir \
        --constraint /source/constraints.txt "/source[$EXTRAS]"

FROM python:3.13-slim
# `manifests --layout single` starts a Redis of its own, and would otherwise download one each time.
RUN apt-get update \
    && apt-get install --yes --no-install-recommends redis-server \
    && rm -rf /var/lib/apt/lists/*
COPY --from=build /opt/pilothouse /opt/pilothouse
# The pods of `pilothouse manifests` need a numeric user that is not root, and a home they can write.
RUN useradd --uid 65532 --no-create-home --home-dir /tmp pilothouse
ENV PATH=/opt/pilothouse/bin:$PATH PILOTHOUSE_DATA_DIR=/tmp/pilothouse
USER 65532
WORKDIR /operator
EXPOSE 8000
ENTRYPOINT ["pilothouse"]
CMD ["run", "--role=web", "--listen=:8000"]
