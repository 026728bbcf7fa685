#!/usr/bin/env bash
# Puts a version of GoReleaser at the given path: the one that is installed, or else conda-forge's.
set -euo pipefail
version=${1:?name the version}
target=${2:?name the file to create}
mkdir -p "$(dirname "$target")"
if installed=$(command -v goreleaser) && [[ $("$installed" --version) == *"$version"* ]]; then
	exec ln -sf "$installed" "$target"
fi
command -v micromamba >/dev/null || { echo "Install GoReleaser $version, or micromamba to fetch it." >&2; exit 1; }

scratch=$(mktemp -d)
trap 'rm -rf "$scratch"' EXIT
micromamba create --quiet --yes --prefix "$scratch/env" --override-channels --channel conda-forge "goreleaser=$version"
install "$scratch/env/bin/goreleaser" "$target"
