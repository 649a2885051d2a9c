# regguard with what `--cuda` and a build need, for `container:` jobs and other CI systems.
# Both images are Debian or Ubuntu, and the runtime's glibc is no older than the builder's.
ARG BUILD_IMAGE=docker.io/library/rust:1.95-slim-bookworm
ARG RUNTIME_IMAGE=docker.io/library/debian:bookworm-slim

FROM ${BUILD_IMAGE} AS build
WORKDIR /src
COPY Cargo.toml Cargo.lock ./
COPY policies policies
COPY src src
RUN cargo install --locked --path . --root /out

FROM ${RUNTIME_IMAGE}
# nvcc needs a host compiler, and `--cuda` installs it with pip.
RUN apt-get update \
    && DEBIAN_FRONTEND=noninteractive apt-get install --yes --no-install-recommends \
        ca-certificates cmake g++ git make ninja-build python3-pip \
    && rm -rf /var/lib/apt/lists/*
# GitHub's runners own the workspace as user 1001.
ARG USER_ID=1001
RUN useradd --non-unique --uid "${USER_ID}" --create-home regguard \
    && install -d -o regguard /work \
    && install -d -m 1777 /var/cache/regguard
COPY --from=build /out/bin/regguard /usr/local/bin/regguard
# Writable under any `--user`. Mount a volume here to keep toolkits between runs.
ENV REGGUARD_CACHE_DIR=/var/cache/regguard
USER ${USER_ID}
WORKDIR /work
# No ENTRYPOINT: CI systems start their own shell.
CMD ["regguard", "--help"]
