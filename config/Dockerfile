FROM rust:1.95-bookworm AS build
WORKDIR /source
COPY . .
RUN cargo install --locked --path . --root /installed

FROM debian:bookworm-slim
RUN apt-get update && apt-get install -y --no-install-recommends ca-certificates && rm -rf /var/lib/apt/lists/* \
    && useradd --create-home routewatch
COPY --from=build /installed/bin/routewatch /usr/local/bin/
USER routewatch
ENTRYPOINT ["routewatch"]
