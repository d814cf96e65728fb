# Any Debian image with Python 3.12 or later will do. Pin it by digest for a repeatable build.
ARG BASE=python:3.12-slim-bookworm

FROM ${BASE} AS build
WORKDIR /source
COPY pyproject.toml constraints.txt README.md LICENSE ./
COPY addons addons
COPY profiles profiles
COPY stormproxy stormproxy
RUN python3 -m venv /opt/stormproxy \
 && /opt/stormproxy/bin/pip install --no-cache-dir --constraint constraints.txt . \
 && /opt/stormproxy/bin/pip uninstall --yes pip

FROM ${BASE} AS installed
COPY --from=build /opt/stormproxy /opt/stormproxy
ENV PATH=/opt/stormproxy/bin:/usr/local/bin:/usr/bin:/bin

# The init step of transparent mode: build it with `--target redirect`.
FROM installed AS redirect
RUN apt-get update && apt-get install --yes --no-install-recommends iptables && rm -rf /var/lib/apt/lists/*
ENTRYPOINT ["stormproxy", "redirect"]

FROM installed
# /shared is for a volume that gives the agent the certificate. The CA is made in /data, on first use.
RUN install -d -o 1337 -g 1337 /data /shared
ENV STORMPROXY_STATE_DIR=/data TMPDIR=/data PYTHONUNBUFFERED=1
USER 1337:1337
WORKDIR /data
VOLUME /data
EXPOSE 8080 8090
HEALTHCHECK --interval=10s --timeout=5s --start-period=10s CMD ["stormproxy", "control", "ready"]
ENTRYPOINT ["stormproxy"]
