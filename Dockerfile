FROM rust:1.95-bookworm AS build
WORKDIR /src
COPY . .
RUN cargo build --release --locked

FROM debian:bookworm-slim
# The certificates are for webhooks at https addresses.
RUN apt-get update \
    && apt-get install --yes --no-install-recommends ca-certificates \
    && rm -rf /var/lib/apt/lists/* \
    && useradd --uid 10001 --user-group --no-create-home nunatak \
    && install --directory --owner nunatak --group nunatak /data
COPY --from=build /src/target/release/nunatak /usr/local/bin/nunatak

USER 10001:10001
ENV NUNATAK_DATA=/data \
    NUNATAK_LISTEN=0.0.0.0:9000 \
    NUNATAK_URL=http://127.0.0.1:9000
VOLUME /data
EXPOSE 9000
HEALTHCHECK --interval=10s --timeout=5s --start-period=30s CMD ["nunatak", "health"]
ENTRYPOINT ["nunatak"]
CMD ["serve"]
