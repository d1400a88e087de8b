# From the repository's root: docker build -f deploy/Dockerfile -t tercet .

FROM --platform=$BUILDPLATFORM golang:1.26 AS build
WORKDIR /src
COPY go.mod go.sum ./
RUN go mod download
COPY . .
ARG TARGETOS TARGETARCH VERSION=dev
RUN GOOS=$TARGETOS GOARCH=$TARGETARCH make install PREFIX=/out VERSION=$VERSION && mkdir /out/state

FROM scratch
COPY --from=build /out/bin/tercet /usr/local/bin/tercet
COPY --from=build /etc/ssl/certs/ca-certificates.crt /etc/ssl/certs/
# A new volume takes its owner from this directory.
COPY --from=build --chown=65532:65532 /out/state /var/lib/tercet
USER 65532:65532
WORKDIR /var/lib/tercet
VOLUME /var/lib/tercet
# The node then asks for --advertise, and for --secret-file or --allow-anonymous.
ENV PATH=/usr/local/bin TERCET_HOST=0.0.0.0
EXPOSE 5672 7400 9092 9876 10911 15672
ENTRYPOINT ["tercet"]
CMD ["serve"]
