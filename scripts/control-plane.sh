#!/usr/bin/env bash
# Installs one of the control planes that Keelson is tested on, and prints its folder:
#
#   KUBEBUILDER_ASSETS=$(scripts/control-plane.sh current) npm test
#
# `current` is what most clusters run, with an etcd that streams lists. conda-forge has no such
# etcd, so it is built from its Go module, at the version in scripts/etcd/go.mod.
# `oldest` is the oldest ground that Keelson claims to work on.
set -euo pipefail
module=$(cd "$(dirname "$0")/etcd" && pwd)
case "${1:-}" in
  current) kubernetes=1.34.3 etcd=$(sed -n 's|^require go.etcd.io/etcd/server/v3 v||p' "$module/go.mod") ;;
  oldest) kubernetes=1.30.3 etcd=3.4.16 ;;
  *) echo "Usage: $0 current|oldest" >&2 && exit 2 ;;
esac

folder=${XDG_CACHE_HOME:-$HOME/.cache}/keelson/kubernetes-$kubernetes-etcd-$etcd
if [ ! -d "$folder" ]; then
  mkdir -p "$(dirname "$folder")"
  scratch=$(mktemp -d "$folder.XXXX")
  trap 'rm -rf "$scratch"' EXIT
  packages=("kubernetes-server=$kubernetes" "kubernetes-client=$kubernetes")
  if [ "$1" = oldest ]; then packages+=("etcd=$etcd"); fi
  micromamba create --quiet --yes --prefix "$scratch/env" --override-channels --channel conda-forge \
    "${packages[@]}" >&2
  if [ "$1" = current ]; then go build -C "$module" -o "$scratch/env/bin/etcd" . >&2; fi
  mkdir "$scratch/bin"
  cp "$scratch"/env/bin/{etcd,kube-apiserver,kube-controller-manager,kubectl} "$scratch/bin"
  mv "$scratch/bin" "$folder"
fi
echo "$folder"
