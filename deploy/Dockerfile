# From the root of the repository: docker build --file deploy/Dockerfile --tag corelane .

FROM rust:1.95-bookworm AS build
WORKDIR /source
COPY . .
RUN cargo install --locked --path . --root /installed && rm -rf target

FROM debian:bookworm-slim
RUN apt-get update \
    && apt-get install --yes --no-install-recommends ca-certificates libssl3 zlib1g \
    && rm -rf /var/lib/apt/lists/* \
    && useradd --uid 10001 --user-group --no-create-home --home-dir /var/lib/corelane --shell /usr/sbin/nologin corelane \
    && install -d -o corelane -g corelane -m 0700 /var/lib/corelane
COPY --from=build /installed/bin/corelane /usr/local/bin/corelane
COPY deploy/container.toml /etc/corelane/corelane.toml
# By number, so that Kubernetes can tell that it is not root.
USER 10001:10001
WORKDIR /var/lib/corelane
VOLUME /var/lib/corelane
EXPOSE 8088
ENTRYPOINT ["corelane"]
CMD ["serve", "--config", "/etc/corelane/corelane.toml"]
