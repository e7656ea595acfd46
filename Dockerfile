# The native server. docs/deployment.md has the commands.
FROM rust:1.94-bookworm AS build
WORKDIR /source
COPY . .
RUN cargo build --locked --release --package edge-session-server

FROM debian:bookworm-slim
RUN apt-get update \
  && apt-get install --yes --no-install-recommends ca-certificates \
  && rm -r /var/lib/apt/lists/*
COPY --from=build /source/target/release/edge-session /usr/local/bin/
USER 65534:65534
ENV EDGE_SESSION_LISTEN=0.0.0.0:3000
EXPOSE 3000
ENTRYPOINT ["edge-session"]
CMD ["serve"]
