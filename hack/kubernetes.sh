#!/usr/bin/env bash
# Puts the servers of a Kubernetes release into bin/kubernetes-<version>/bin.
# Releases that conda-forge has are installed, and later ones built from their Go modules.
set -euo pipefail
cd "$(dirname "$0")/.."
version=${1:?name a release, such as 1.36.8}
prefix=$PWD/bin/kubernetes-$version
IFS=. read -r _ minor _ <<<"$version"

# The package brings the kubelet too.
install_release() {
	command -v micromamba >/dev/null || { echo "Installing Kubernetes $version needs micromamba on the PATH." >&2; exit 1; }
	micromamba create --quiet --yes --prefix "$prefix" --override-channels --channel conda-forge "kubernetes-server=$version"
}

# k8s.io/kubernetes finds its staging modules by replace directives, which count
# only in a main module. So it is built from one that names their releases.
build_release() {
	echo "Building Kubernetes $version into $prefix. This happens once, and takes about 10 minutes on 2 cores."
	[ "$minor" -lt 38 ] || export GOTOOLCHAIN=go1.27.3
	export GOWORK=off CGO_ENABLED=0
	mkdir -p "$prefix/module"
	cd "$prefix/module"
	rm -f go.mod go.sum
	go mod init servers 2>/dev/null
	local manifest module
	manifest=$(go list -m -f '{{.GoMod}}' "k8s.io/kubernetes@v$version")
	while read -r module; do
		go mod edit -replace "$module=$module@v0.${version#1.}"
	done < <(awk '/=> \.\/staging\// { print $1 }' "$manifest")
	go mod edit -require "k8s.io/kubernetes@v$version"
	go build -mod=mod -buildvcs=false -o "$prefix/bin/" -ldflags "-s -w -X k8s.io/component-base/version.gitVersion=v$version" \
		k8s.io/kubernetes/cmd/{kube-apiserver,kube-scheduler}
}

if [ ! -x "$prefix/bin/kube-apiserver" ] || [ ! -x "$prefix/bin/kube-scheduler" ]; then
	if [ "$minor" -le 34 ]; then install_release; else build_release; fi
fi

# What a release does not bring is taken from make control-plane.
for program in etcd kube-controller-manager; do
	[ -e "$prefix/bin/$program" ] || ln -sf "../../$program" "$prefix/bin/$program"
done
