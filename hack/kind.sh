#!/usr/bin/env bash
# Runs the real-node scenarios and the integration tests on a kind cluster that is made for this run.
#
#   KIND_IMAGE   the node image, instead of kind's own
#   KIND_CONFIG  the cluster's configuration, instead of test/integration/kind.yaml
#   KIND_LOGS    where the logs of a failed run go, instead of bin/kind-logs
#   KEEP=1       leaves the cluster running
set -euo pipefail

# Paths are the caller's, and kind runs in another directory.
absolute() { if [[ $1 == /* ]]; then echo "$1"; else echo "$PWD/$1"; fi; }
root=$(cd "$(dirname "$0")/.." && pwd)
config=$(absolute "${KIND_CONFIG:-$root/test/integration/kind.yaml}")
export KIND_CLUSTER_NAME=slicekeeper-$$
logs=$(absolute "${KIND_LOGS:-$root/bin/kind-logs}")/$KIND_CLUSTER_NAME
cd "$root"

kind() { go -C test/integration tool kind "$@"; }

# finish leaves the exit status as it is, whatever else goes wrong.
finish() {
	local status=$?
	set +e
	if [ "$status" -ne 0 ]; then
		kind export logs "$logs" && echo "The cluster's logs are in $logs." >&2
	fi
	if [ -n "${KEEP:-}" ]; then
		echo "The cluster is still running: export KUBECONFIG=$KUBECONFIG" >&2
		echo "To delete it: go -C test/integration tool kind delete cluster --name $KIND_CLUSTER_NAME" >&2
	else
		kind delete cluster
		rm -rf "$scratch"
	fi
	exit "$status"
}

[ -f "$config" ] || { echo "KIND_CONFIG: there is no file $config." >&2; exit 1; }
docker info >/dev/null 2>&1 || { echo "make test-kind needs a container engine, and 'docker info' finds none running." >&2; exit 1; }

scratch=$(mktemp -d)
trap 'rm -rf "$scratch"' EXIT
export KUBECONFIG=$scratch/kubeconfig

docker build --file examples/driver/Dockerfile --tag example-driver:dev .
CGO_ENABLED=0 GOOS=linux go -C examples/minimal build -o "$scratch/image/widgets" .
docker build --file examples/minimal/Dockerfile --tag widgets:dev "$scratch/image"
CGO_ENABLED=0 GOOS=linux go -C test/integration build -o "$scratch/image/workload" ./cmd/workload
docker build --file test/integration/cmd/workload/Dockerfile --tag example-workload:dev "$scratch/image"

trap finish EXIT
trap 'exit 130' INT
trap 'exit 143' TERM
# Without --retain, kind deletes a cluster that fails to start, and its logs with it.
kind create cluster --config "$config" ${KIND_IMAGE:+--image "$KIND_IMAGE"} --retain --wait 5m
kind load docker-image example-driver:dev widgets:dev example-workload:dev

# One after the other, since both install the example driver.
export SLICEKEEPER_KUBECONFIG=$KUBECONFIG
SLICEKEEPER_NODE=kind go -C test/integration test -count=1 -timeout=45m -v ./realnode
make test-integration
