FROM rust:1.95-bookworm AS build
WORKDIR /src
COPY . .
RUN cargo build --release --locked -p extender-gateway

FROM debian:bookworm-slim
# For remote extenders whose certificates come from a public authority.
COPY --from=build /etc/ssl/certs/ca-certificates.crt /etc/ssl/certs/
COPY --from=build /src/target/release/extender-gateway /usr/local/bin/
USER 65532:65532
EXPOSE 8888 10250
ENTRYPOINT ["extender-gateway"]
CMD ["serve"]
