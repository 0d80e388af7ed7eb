#!/usr/bin/env bash
# Installs the release of Node that Keelson's images run, or the given one, and prints the folder of its `node`.
set -euo pipefail
version=${1:-24.16.0}
folder=${XDG_CACHE_HOME:-$HOME/.cache}/keelson/node-$version
if [ ! -x "$folder/bin/node" ]; then
  micromamba create --quiet --yes --prefix "$folder" --override-channels --channel conda-forge \
    "nodejs=$version" >&2
fi
echo "$folder/bin"
