#!/usr/bin/env bash
# Puts promtool at the given path: the one that is installed, or else Debian's.
# The package is only unpacked, which needs no root and starts no server.
set -euo pipefail
target=${1:?name the file to create}
mkdir -p "$(dirname "$target")"
if installed=$(command -v promtool); then
	exec ln -sf "$installed" "$target"
fi
if ! command -v apt-get >/dev/null; then
	echo "Install promtool, which comes with Prometheus." >&2
	exit 1
fi

scratch=$(mktemp -d)
trap 'rm -rf "$scratch"' EXIT
mkdir -p "$scratch/lists/partial" "$scratch/cache"
private=(-qq -o "Dir::State::Lists=$scratch/lists" -o "Dir::Cache=$scratch/cache" -o "APT::Sandbox::User=$(id -un)")
apt-get "${private[@]}" update
# Newer releases have split it off.
package=prometheus
if apt-cache "${private[@]}" show promtool 2>/dev/null | grep '^Filename:' >/dev/null; then
	package=promtool
fi
(cd "$scratch" && apt-get "${private[@]}" download "$package" && dpkg-deb --extract ./*.deb root)
install "$scratch/root/usr/bin/promtool" "$target"
