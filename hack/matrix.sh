#!/usr/bin/env bash
# Runs the integration tests on the real servers of other Kubernetes releases.
# From 1.34 on, that includes the comparison of package slicetest with the server.
set -euo pipefail
cd "$(dirname "$0")/.."
[ $# -gt 0 ] || set -- 1.32.3 1.33.4 1.34.3 1.35.12 1.36.8 1.38.0-rc.0

# The planner's tests and the simulation use no server.
packages=$(go -C test/integration list ./... | grep -v -e /planner$ -e /simulation$ | xargs)

failed=()
for version; do
	echo "== Kubernetes $version"
	hack/kubernetes.sh "$version"
	KUBEBUILDER_ASSETS=$PWD/bin/kubernetes-$version/bin make --no-print-directory test-integration TEST_PACKAGES="$packages" ||
		failed+=("$version")
done
[ ${#failed[@]} -eq 0 ] || { echo "Failed on: ${failed[*]}" >&2; exit 1; }
