# First: CGO_ENABLED=0 GOOS=linux go build -o widgets .
FROM scratch
COPY widgets /widgets
ENTRYPOINT ["/widgets"]
