ARG BUILD_IMAGE=rust:1.95-bookworm
# Any image with the same glibc or a newer one will do: the binary needs no shell, and only the roots that are copied below.
ARG RUNTIME_IMAGE=debian:bookworm-slim

FROM ${BUILD_IMAGE} AS build
WORKDIR /source
COPY . .
RUN cargo build --release --locked --package gatewright

FROM ${RUNTIME_IMAGE}
COPY --from=build /source/target/release/gatewright /usr/local/bin/gatewright
COPY --from=build /etc/ssl/certs/ca-certificates.crt /etc/ssl/certs/
USER 65532:65532
ENTRYPOINT ["/usr/local/bin/gatewright"]
