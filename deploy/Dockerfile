# Build from the repository's root: docker build -f deploy/Dockerfile -t memward .
# All stages use one Debian release, so the binary runs on the C library that it was linked with.

FROM node:24-trixie-slim AS node

FROM rust:1.95-trixie AS build
# build.rs runs npm to make the console.
COPY --from=node /usr/local/bin/node /usr/local/bin/node
COPY --from=node /usr/local/lib/node_modules/npm /usr/local/lib/node_modules/npm
RUN ln -s ../lib/node_modules/npm/bin/npm-cli.js /usr/local/bin/npm
# Without `required`, a failure of npm would give an image with the stock page and only a warning.
ENV MEMWARD_PLAYGROUND=required CARGO_TARGET_DIR=/target
WORKDIR /source
COPY . .
# Cargo goes by file times, so without `touch` it could take another checkout's cached binary for
# this one's. Dependencies stay cached.
RUN --mount=type=cache,target=/usr/local/cargo/registry,sharing=locked \
    --mount=type=cache,id=memward-target,target=/target,sharing=locked \
    find . -type f -exec touch {} + \
    && cargo build --release --locked --bin memward \
    && strip -o /usr/local/bin/memward /target/release/memward

FROM debian:trixie-slim
# curl is for the health check. Debian withdraws old versions, so pinning them would break the build.
# hadolint ignore=DL3008
RUN apt-get update \
    && apt-get install -y --no-install-recommends ca-certificates curl \
    && rm -rf /var/lib/apt/lists/* \
    && groupadd --gid 10001 memward \
    && useradd --uid 10001 --gid 10001 --no-create-home --shell /usr/sbin/nologin memward \
    && install -d -o 10001 -g 10001 /var/cache/memward
COPY --from=build /usr/local/bin/memward /usr/local/bin/memward
COPY LICENSE /usr/share/doc/memward/LICENSE

USER 10001:10001
ENV MEMWARD_LISTEN=0.0.0.0:4000 MEMWARD_CACHE_DIR=/var/cache/memward
# The built-in model is downloaded here at the first start, which the long start period allows for.
VOLUME /var/cache/memward
EXPOSE 4000
# A certificate is not verified, because it names the public host and not 127.0.0.1.
HEALTHCHECK --interval=10s --timeout=5s --start-period=5m \
    CMD ["sh", "-c", "exec curl -fsS --max-time 4 --insecure --noproxy '*' \"http${MEMWARD_TLS_CERT:+s}://127.0.0.1:${MEMWARD_LISTEN##*:}/readyz\""]
ENTRYPOINT ["memward"]
CMD ["serve"]
