#!/usr/bin/env bash
# Builds and unit-tests the library against each supported release of the k8s.io
# modules that is newer than its own, on a copy of go.mod.
set -euo pipefail
cd "$(dirname "$0")/.."
scratch=$(mktemp -d)
trap 'rm -rf "$scratch"' EXIT

check() (
	release=$1
	export GOTOOLCHAIN=$2 GOFLAGS="${GOFLAGS:-} -modfile=$scratch/$release.mod"
	echo "== k8s.io $release"
	cp go.mod "$scratch/$release.mod"
	cp go.sum "$scratch/$release.sum"
	go get k8s.io/{api,apimachinery,apiserver,client-go,component-base,dynamic-resource-allocation,kubelet}@"$release"
	go mod tidy
	go test ./...
	echo "Fields of Slice that are published:"
	go test -v -run '^TestEveryFieldOfSliceIsPublished$' ./resourceslice | grep -e '--- PASS: .*/'
)

check v0.37.3 "$(go env GOTOOLCHAIN)"
check v0.38.0 go1.27.3
