# The framewire server. THIS FILE HAS NOT BEEN BUILT: docs/support.md says what has been run in its place.
#
#   docker build -t framewire .
#   docker run -p 127.0.0.1:8000:8000 -v framewire:/data --stop-timeout 30 framewire

FROM python:3.13-slim AS build
# Extras beside `server`, separated by commas: --build-arg EXTRAS=cloud,models
ARG EXTRAS=""
WORKDIR /source
COPY pyproject.toml README.md LICENSE ./
COPY src ./src
RUN python -m venv /opt/framewire \
    && /opt/framewire/bin/pip install --no-cache-dir ".[server${EXTRAS:+,$EXTRAS}]"

FROM python:3.13-slim
COPY --from=build /opt/framewire /opt/framewire
RUN useradd --uid 10001 --create-home framewire && install -d -o framewire -g framewire /data
# A number, so that Kubernetes can tell that it is not root.
USER 10001
WORKDIR /data
# Variables and not flags, so that `docker run -e` and added flags can both replace them.
ENV PATH="/opt/framewire/bin:$PATH" \
    FRAMEWIRE_HOST=0.0.0.0 \
    FRAMEWIRE_PORT=8000 \
    FRAMEWIRE_DATA_DIR=/data/server \
    HF_HOME=/data/huggingface
VOLUME /data
EXPOSE 8000
# /health needs no key, and http.client uses no proxy. The port opens only once the models have loaded.
HEALTHCHECK --interval=30s --timeout=10s --start-period=10m CMD ["python", "-c", "import http.client, os; server = http.client.HTTPConnection('127.0.0.1', int(os.environ['FRAMEWIRE_PORT']), timeout=5); server.request('GET', '/health'); raise SystemExit(server.getresponse().status != 200)"]
# With no shell in between, SIGTERM reaches the server, which finishes its work before it exits.
STOPSIGNAL SIGTERM
ENTRYPOINT ["framewire", "serve"]
