# The context is a directory with the static binary, which hack/kind.sh builds.
FROM scratch
COPY workload /workload
ENTRYPOINT ["/workload"]
