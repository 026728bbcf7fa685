#!/usr/bin/env bash
# Builds the kernel and the disk of make test-node's QEMU guest into bin/guest.
# The parts are fetched or built once; the disk gets the current example drivers.
# The argument is the kubelet's version: that of go.mod, or one that conda-forge has.
set -euo pipefail
cd "$(dirname "$0")/.."
PATH=$PATH:/usr/sbin:/sbin
guest=$PWD/bin/guest
containerd=v2.2.10
kubernetes=$(go -C test/integration list -m -f '{{.Version}}' k8s.io/kubernetes)
version=${1:-${kubernetes#v}}

need() { command -v "$1" >/dev/null || { echo "make test-node needs $1 on the PATH: $2." >&2; exit 1; }; }

# once runs a function, unless it has succeeded with these arguments before.
once() {
	local stamp
	stamp=$guest/.$(IFS=-; echo "$*")
	[ ! -e "$stamp" ] || return 0
	echo "Getting $* for the guest."
	rm -f "$guest/.$1"*
	"$@"
	touch "$stamp"
}

as_root() { if [ "$(id -u)" = 0 ]; then "$@"; else sudo "$@"; fi; }

install_host_tools() {
	type qemu-system-x86_64 mke2fs socat >/dev/null 2>&1 && return
	as_root apt-get update -qq
	as_root apt-get install -qq --no-install-recommends qemu-system-x86 e2fsprogs socat
}

# The packages are unpacked, not installed.
debian() {
	local kernel downloads=$guest/downloads
	apt-cache show linux-image-cloud-amd64 >/dev/null 2>&1 || as_root apt-get update -qq
	kernel=$(apt-cache depends linux-image-cloud-amd64 | awk '/Depends: linux-image/ { print $2 }' || true)
	[ -n "$kernel" ] || { echo "apt knows no linux-image-cloud-amd64: make test-node needs Debian." >&2; exit 1; }
	rm -rf "$downloads" "$guest/debian"
	mkdir "$downloads"
	(cd "$downloads" && apt-get download -qq "$kernel" busybox-static)
	for package in "$downloads"/*.deb; do dpkg -x "$package" "$guest/debian"; done
	rm -r "$downloads"
}

conda() {
	need micromamba "it installs runc and the CNI plugins from conda-forge"
	rm -rf "$guest/conda"
	micromamba create --quiet --yes --prefix "$guest/conda" --override-channels --channel conda-forge runc cni-plugins
}

# Debian's containerd is too old for CDI.
containerd() {
	CGO_ENABLED=0 GOBIN=$guest go install -ldflags '-s -w' -tags no_btrfs,no_devmapper,no_zfs,no_tracing \
		github.com/containerd/containerd/v2/cmd/{containerd,containerd-shim-runc-v2,ctr}@"$1"
}

kubelet() {
	go -C test/integration build -o "$guest/" -ldflags "-s -w -X k8s.io/component-base/version.gitVersion=$1" k8s.io/kubernetes/cmd/kubelet
}

# add copies programs into a directory of a root, with the libraries that they load.
add() {
	local root=$1 directory=$2 library
	shift 2
	install -D -t "$root/$directory" "$@"
	for library in $({ ldd "$@" 2>/dev/null || true; } | grep -o '/[^ ]* (' | tr -d ' (' | sort -u); do
		case $library in
		*/ld-linux*) install -D "$library" "$root/$library" ;;
		*) install -D -t "$root/lib/x86_64-linux-gnu" "$library" ;;
		esac
	done
}

add_busybox() {
	add "$1" bin "$guest/debian/bin/busybox"
	for applet in $("$1/bin/busybox" --list); do [ "$applet" = busybox ] || ln -s busybox "$1/bin/$applet"; done
}

# image packs a root as an image of one layer, in the form of docker save.
image() {
	local root=$1 name=$2 config=$3 work digest
	work=$(mktemp -d -p "$scratch")
	tar -c -f "$work/layer.tar" --owner 0 --group 0 -C "$root" .
	digest=$(sha256sum "$work/layer.tar" | cut -d ' ' -f 1)
	printf '{"os":"linux","architecture":"amd64","config":%s,"rootfs":{"type":"layers","diff_ids":["sha256:%s"]}}' "$config" "$digest" >"$work/config.json"
	printf '[{"Config":"config.json","RepoTags":["%s"],"Layers":["layer.tar"]}]' "$name" >"$work/manifest.json"
	tar -c -f "$scratch/root/images/${name//[\/:]/-}.tar" -C "$work" manifest.json config.json layer.tar
}

disk() {
	local root=$scratch/root
	cp -r test/integration/guest/root "$root"
	mkdir -p "$root"/{dev,proc,sys,run,tmp,images,lib,var/log}
	ln -s /run "$root/var/run"
	echo root:x:0:0::/:/bin/sh >"$root/etc/passwd"
	echo 0123456789abcdef0123456789abcdef >"$root/etc/machine-id"
	touch "$root"/etc/{resolv.conf,hosts}
	add_busybox "$root"
	add "$root" usr/local/bin "$kubelet" "$guest"/{containerd,containerd-shim-runc-v2,ctr,conda/bin/runc}
	add "$root" opt/cni/bin "$guest"/conda/lib/cni/{ptp,host-local,loopback}
	cp -r "$guest/debian/lib/modules" "$root/lib/"
	"$root/bin/busybox" depmod -b "$root" "$(ls "$root/lib/modules")"

	add_busybox "$scratch/busybox"
	image "$scratch/busybox" localhost/pause:dev '{"Entrypoint":["/bin/sleep","inf"]}'
	add "$scratch/driver" . bin/driver
	image "$scratch/driver" example-driver:dev '{"Entrypoint":["/driver"],"User":"65532:65532"}'
	go -C examples/minimal build -o "$scratch/widgets" .
	add "$scratch/minimal" . "$scratch/widgets"
	image "$scratch/minimal" widgets:dev '{"Entrypoint":["/widgets"]}'
	CGO_ENABLED=0 go -C test/integration build -o "$scratch/workload/workload" ./cmd/workload
	image "$scratch/workload" example-workload:dev '{"Entrypoint":["/workload"]}'

	cp "$guest"/debian/boot/vmlinuz-* "$guest/kernel"
	rm -f "$guest/disk.img"
	mke2fs -q -t ext4 -d "$root" "$guest/disk.img" 4G >/dev/null
}

[ "$(uname -sm)" = "Linux x86_64" ] || { echo "make test-node needs Debian on x86-64. Elsewhere, use make test-kind." >&2; exit 1; }
need apt-get "the guest's kernel is Debian's"
mkdir -p "$guest"
install_host_tools
once debian
once conda
once containerd "$containerd"
if [ "v$version" = "$kubernetes" ]; then
	once kubelet "$kubernetes"
	kubelet=$guest/kubelet
else
	hack/kubernetes.sh "$version"
	kubelet=$PWD/bin/kubernetes-$version/bin/kubelet
	[ -x "$kubelet" ] || { echo "Kubernetes $version comes without a kubelet." >&2; exit 1; }
fi

scratch=$(mktemp -d)
trap 'rm -rf "$scratch"' EXIT
umask 022
disk
