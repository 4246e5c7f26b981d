FROM rust:1.95-bookworm AS build
WORKDIR /src
COPY . .
RUN cargo build --release --locked --features vendored --bin tain \
    && objcopy --strip-debug target/release/tain /tain \
    && scripts/licences.sh >/third-party-licences.txt

FROM debian:bookworm-slim AS base
COPY --from=build /etc/ssl/certs/ca-certificates.crt /etc/ssl/certs/
COPY --from=build /tain /src/scripts/connect-mirror-maker.sh /src/scripts/connect-distributed.sh /usr/local/bin/
COPY --from=build /third-party-licences.txt /usr/share/doc/tain/

# For a KafkaMirrorMaker2's spec.image: `docker build --target strimzi`. The operator passes a script as the only
# argument, so there is no ENTRYPOINT.
FROM base AS strimzi
COPY packaging/strimzi/ /opt/kafka/
WORKDIR /opt/kafka
USER 1001:0
EXPOSE 8083 9404
CMD ["/opt/kafka/kafka_connect_run.sh"]

FROM base
USER 65532:65532
EXPOSE 8083
ENTRYPOINT ["tain"]
# A worker needs no file: it takes CONNECT_* variables.
CMD ["worker"]
