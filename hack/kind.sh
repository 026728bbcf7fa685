#!/usr/bin/env bash
# Runs the integration tests on a kind cluster that exists only for this run.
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

# TestTheManifestsApply applies the manifests and runs the pod.
SLICEKEEPER_KUBECONFIG=$KUBECONFIG SLICEKEEPER_KIND=1 make test-integration
