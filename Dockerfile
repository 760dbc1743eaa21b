FROM rust:1.95-bookworm AS build
WORKDIR /source
COPY . .
RUN cargo install --locked --profile dist --path . --root /installed

FROM debian:bookworm-slim
RUN apt-get update && apt-get install -y --no-install-recommends ca-certificates && rm -rf /var/lib/apt/lists/* \
    && useradd --create-home --uid 10001 routewatch
COPY --from=build /installed/bin/routewatch /usr/local/bin/
USER 10001
ENV HOME=/home/routewatch
# The spool, the store and the model. Give each container a volume of its own.
VOLUME /home/routewatch
EXPOSE 19464
ENTRYPOINT ["routewatch"]
