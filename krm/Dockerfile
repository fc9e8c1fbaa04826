# From the repository's root:  docker build --file krm/Dockerfile --tag selector-guard:0.1.0 .
FROM rust:1.95-alpine AS build
RUN apk add --no-cache musl-dev
WORKDIR /source
COPY Cargo.toml Cargo.lock ./
COPY src src
RUN cargo install --locked --path . --root /usr/local

FROM scratch
COPY --from=build /usr/local/bin/selector-guard /selector-guard
# kustomize runs a function as `nobody`, by that name. The number is for Kubernetes, whose runAsNonRoot needs one.
COPY krm/passwd /etc/passwd
USER 65534
ENTRYPOINT ["/selector-guard"]
