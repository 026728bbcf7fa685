#!/usr/bin/env bash
# Runs the integration tests on older servers. Those with a patch version are
# conda-forge's builds; the others are emulated by the binaries in bin.
# From 1.34 on, that includes the comparison of package slicetest with the server.
set -euo pipefail
cd "$(dirname "$0")/.."
[ $# -gt 0 ] || set -- 1.32.3 1.33.4 1.34.3 1.35 1.36

failed=()
for version; do
	echo "== Kubernetes $version"
	setting=SLICEKEEPER_EMULATED_VERSION=$version
	if [[ $version == *.*.* ]]; then
		prefix=$PWD/bin/kubernetes-$version
		if [ ! -x "$prefix/bin/kube-apiserver" ]; then
			command -v micromamba >/dev/null || { echo "Installing Kubernetes $version needs micromamba on the PATH." >&2; exit 1; }
			micromamba create --quiet --yes --prefix "$prefix" --override-channels --channel conda-forge "kubernetes-server=$version"
		fi
		ln -sf "$PWD/bin/etcd" "$prefix/bin/etcd"
		setting=KUBEBUILDER_ASSETS=$prefix/bin
	fi
	env "$setting" make --no-print-directory test-integration || failed+=("$version")
done
[ ${#failed[@]} -eq 0 ] || { echo "Failed on: ${failed[*]}" >&2; exit 1; }
