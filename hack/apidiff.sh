#!/usr/bin/env bash
# Lists how the exported API differs from that of a commit, and fails if a
# program written against that commit could stop compiling.
set -euo pipefail
cd "$(dirname "$0")/.."
base=${1:?name the commit to compare with: make apidiff BASE=<commit>}
apidiff=$PWD/bin/apidiff
module=$(go list -m)
scratch=$(mktemp -d)
trap 'rm -rf "$scratch"' EXIT
# As in the unit tests, so that the dependencies are compiled once for both.
export GOFLAGS="${GOFLAGS:-} -race"

mkdir "$scratch/base"
git archive "$base" | tar -x -C "$scratch/base"
(cd "$scratch/base" && "$apidiff" -m -w "$scratch/old" "$module")
"$apidiff" -m -w "$scratch/new" "$module"

"$apidiff" -m "$scratch/old" "$scratch/new" 2> >(grep -v '^Ignoring internal package' >&2) | tee "$scratch/report"
# Config has gained a list, so it can no longer be compared with ==. The manual says so.
accepted='^- \./nodeplugin\.Config: old is comparable, new is not$'
if sed -n '/^Incompatible changes/,/^Compatible changes/p' "$scratch/report" | grep '^- ' | grep -qv "$accepted"; then
	exit 1
fi
echo "The API is compatible with $base."
