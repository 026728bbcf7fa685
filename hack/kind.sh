#!/usr/bin/env bash
# Runs the integration tests and the real-node scenarios on a kind cluster that exists only for this run.
set -euo pipefail
cd "$(dirname "$0")/.."

docker info >/dev/null 2>&1 || { echo "make test-kind needs a container engine, and 'docker info' finds none running." >&2; exit 1; }

scratch=$(mktemp -d)
export KIND_CLUSTER_NAME=slicekeeper-$$ KUBECONFIG=$scratch/kubeconfig
kind() { go -C test/integration tool kind "$@"; }
trap 'kind delete cluster; rm -rf "$scratch"' EXIT

docker build --file examples/driver/Dockerfile --tag example-driver:dev .
kind create cluster --config kind.yaml --wait 5m
kind load docker-image example-driver:dev

# One after the other, since both install the example driver.
export SLICEKEEPER_KUBECONFIG=$KUBECONFIG
SLICEKEEPER_NODE=kind go -C test/integration test -count=1 -timeout=30m -v ./realnode
make test-integration
