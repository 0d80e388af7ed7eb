#!/usr/bin/env bash
# Installs one of the control planes that Keelson is tested on, and prints its folder:
#
#   KUBEBUILDER_ASSETS=$(scripts/control-plane.sh current) npm test
#
# `current` is a recent Kubernetes with its kubelet, and an etcd that streams lists. conda-forge has
# neither, so they are built from their Go modules, at the versions in scripts/*/go.mod. That takes
# about 15 minutes of CPU, once.
# `oldest` is the oldest ground that Keelson claims to work on.
set -euo pipefail
scripts=$(cd "$(dirname "$0")" && pwd)
required() { sed -n "s|^\(require\)\{0,1\}[[:space:]]*$2 v\([^ ]*\).*|\2|p" "$scripts/$1/go.mod"; }
case "${1:-}" in
  current) kubernetes=$(required kubernetes k8s.io/kubernetes) etcd=$(required etcd go.etcd.io/etcd/server/v3) ;;
  oldest) kubernetes=1.30.3 etcd=3.4.16 ;;
  *) echo "Usage: $0 current|oldest" >&2 && exit 2 ;;
esac

build() {
  echo "Building Kubernetes $kubernetes and etcd $etcd" >&2
  local minor=${kubernetes#1.} flags="-s -w" package
  for package in k8s.io/component-base/version k8s.io/client-go/pkg/version; do
    flags+=" -X $package.gitVersion=v$kubernetes -X $package.gitMajor=1 -X $package.gitMinor=${minor%.*}"
  done
  export CGO_ENABLED=0
  go build -C "$scripts/kubernetes" -gcflags=all=-dwarf=false -ldflags "$flags" -o "$scratch/bin/" tool
  go build -C "$scripts/etcd" -gcflags=all=-dwarf=false -ldflags "-s -w" -o "$scratch/bin/etcd" .
}

download() {
  micromamba create --quiet --yes --prefix "$scratch/env" --override-channels --channel conda-forge \
    "kubernetes-server=$kubernetes" "kubernetes-client=$kubernetes" "etcd=$etcd"
  cp "$scratch"/env/bin/{etcd,kube-apiserver,kube-controller-manager,kubectl} "$scratch/bin"
}

folder=${XDG_CACHE_HOME:-$HOME/.cache}/keelson/kubernetes-$kubernetes-etcd-$etcd
if [ ! -d "$folder" ]; then
  mkdir -p "$(dirname "$folder")"
  scratch=$(mktemp -d "$folder.XXXX")
  trap 'rm -rf "$scratch"' EXIT
  mkdir "$scratch/bin"
  if [ "$1" = current ]; then build; else download; fi >&2
  mv "$scratch/bin" "$folder"
fi
echo "$folder"
