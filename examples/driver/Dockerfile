# Build from the repository's root, as the driver uses the library beside it:
#   docker build -f examples/driver/Dockerfile -t example-driver:dev .
FROM golang:1.26 AS build
COPY . /src
RUN CGO_ENABLED=0 go -C /src/examples/driver build -trimpath -o /driver .

FROM scratch
COPY --from=build /driver /driver
USER 65532:65532
ENTRYPOINT ["/driver"]
