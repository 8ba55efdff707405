ARG BUILD_IMAGE=rust:1.95-bookworm
# Any other than scratch must bring glibc, libgcc and CA roots, and no older a glibc than the build image has.
ARG RUNTIME_IMAGE=scratch

FROM ${BUILD_IMAGE} AS build
ARG FEATURES=embeddings
ARG CARGO_FLAGS="--release --package kiteline"
ARG TARGETARCH
WORKDIR /src
COPY . .
RUN --mount=type=cache,id=kiteline-registry,target=/usr/local/cargo/registry,sharing=locked \
    --mount=type=cache,id=kiteline-target-${TARGETARCH},target=/src/target,sharing=locked \
    cargo build --locked --bin kiteline --features "${FEATURES}" ${CARGO_FLAGS} \
    && mv target/*/kiteline /kiteline

# What scratch lacks; from 2.34 on, glibc resolves names without further libraries. The package records are where
# vulnerability scanners look for them.
ARG RUNTIME_IMAGE
WORKDIR /runtime
RUN set -eu; [ "${RUNTIME_IMAGE}" = scratch ] || exit 0; \
    ldd /kiteline > /tmp/libraries; \
    cp --parents --dereference $(grep -o '/[^ ]*' /tmp/libraries) /etc/ssl/certs/ca-certificates.crt /etc/os-release .; \
    echo 'hosts: files dns' > etc/nsswitch.conf; \
    mkdir -m 1777 tmp; \
    mkdir -p var/lib/dpkg/status.d; \
    for package in libc6 libgcc-s1 ca-certificates; do \
        dpkg-query --status "$package" > "var/lib/dpkg/status.d/$package"; \
        cp --parents "/usr/share/doc/$package/copyright" .; \
    done

FROM ${RUNTIME_IMAGE}
LABEL org.opencontainers.image.title="kiteline" \
      org.opencontainers.image.description="Makes a build on hosted CI a Kubernetes object" \
      org.opencontainers.image.licenses="Apache-2.0"
COPY --from=build /runtime/ /
COPY --from=build /kiteline /usr/local/bin/kiteline
COPY LICENSE /usr/share/doc/kiteline/LICENSE
# A number, so that the kubelet can tell that it is not root.
USER 65532:65532
EXPOSE 8080
ENTRYPOINT ["/usr/local/bin/kiteline"]
CMD ["operator"]
