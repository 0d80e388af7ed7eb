#!/usr/bin/env bash
# `npm run e2e`: runs test/e2e on a real node, inside namespaces and cgroups of its own.
# This half has the host's network. It fetches what the other half needs, and removes all that it left.
set -euo pipefail
checkout=$(cd "$(dirname "$0")/../.." && pwd)
if [ "$(id -u)" != 0 ]; then echo "A kubelet needs root. Run this as root, on Debian or Ubuntu" >&2 && exit 1; fi
export XDG_CACHE_HOME=${XDG_CACHE_HOME:-$HOME/.cache}
cache=$XDG_CACHE_HOME/keelson/e2e
scratch=$(mktemp -d /tmp/keelson-e2e.XXXX)
cgroups=()
sandbox=

clean_up() {
  # The end of the sandbox's first process ends all the others, and with them its mounts and its network.
  if [ -n "$sandbox" ]; then kill -KILL "$sandbox" 2>/dev/null || true; fi
  for cgroup in "${cgroups[@]}"; do
    for _ in $(seq 100); do
      find "$cgroup" -depth -type d -exec rmdir {} + 2>/dev/null && break
      sleep 0.2
    done
  done
  rm -rf "$scratch"
  for cgroup in "${cgroups[@]}"; do
    if [ -e "$cgroup" ]; then echo "The cgroup $cgroup is left behind" >&2 && exit 1; fi
  done
}
trap clean_up EXIT

# Debian's packages are only unpacked, so nothing is installed and no service starts.
packages=(buildah containerd runc containernetworking-plugins busybox-static tini iproute2 bash curl jq sed)
debian=$cache/debian-$(echo "${packages[*]}" | cksum | cut -d' ' -f1)
if [ ! -d "$debian" ]; then
  mkdir -p "$cache" "$scratch"/apt/{lists,archives}/partial
  # The host's hooks would act on the host.
  printf '#clear APT::Update::%s;\n' Pre-Invoke Post-Invoke Post-Invoke-Success >"$scratch/apt/no-hooks.conf"
  apt=(apt-get -qq -c "$scratch/apt/no-hooks.conf" -o "Dir::State::Lists=$scratch/apt/lists" -o "Dir::Cache=$scratch/apt"
    -o Debug::NoLocking=1 -o APT::Sandbox::User=root)
  "${apt[@]}" update
  "${apt[@]}" install --yes --download-only --reinstall --no-install-recommends "${packages[@]}"
  rm -rf "$debian.part"
  for package in "$scratch"/apt/archives/*.deb; do dpkg-deb -x "$package" "$debian.part"; done
  mv "$debian.part" "$debian"
fi
cd "$checkout"
E2E_KUBERNETES=$(scripts/control-plane.sh current)
E2E_NODE=$(dirname "$(scripts/image-node.sh)")
E2E_REGISTRY=$(npm config get registry)
export E2E_KUBERNETES E2E_NODE E2E_REGISTRY E2E_DEBIAN=$debian E2E_SCRATCH=$scratch E2E_NPM_CACHE=$cache/npm
node --import tsx --input-type=module --eval 'await (await import("./test/support/helm.ts")).findHelm()'

# The two folders that are built into images. Their installs fill the cache from which the builds install.
mkdir "$scratch/keelson"
git ls-files -z --cached --others --exclude-standard | tar -c --null --ignore-failed-read -T - | tar -x -C "$scratch/keelson"
node dist/cli/main.js init "$scratch/template" >/dev/null
install=(--silent --prefer-offline --ignore-scripts --no-audit --cache "$E2E_NPM_CACHE")
(cd "$scratch/template" && npm install "${install[@]}")
if ! cmp -s package-lock.json "$E2E_NPM_CACHE/package-lock.json"; then
  (cd "$scratch/keelson" && npm ci "${install[@]}" && rm -r node_modules)
  cp package-lock.json "$E2E_NPM_CACHE"
fi

# A child of our own cgroup, in each hierarchy.
while IFS=: read -r _ controllers path; do
  if [ -z "$controllers" ]; then mount=$(findmnt -nf -t cgroup2 -o TARGET) || continue
  else mount=$(findmnt -nf -t cgroup -O "$controllers" -o TARGET) || continue; fi
  cgroup=$mount${path%/}/$(basename "$scratch")
  mkdir "$cgroup"
  cgroups+=("$cgroup")
  if [[ ,$controllers, = *,cpuset,* ]]; then
    for file in cpuset.cpus cpuset.mems; do cat "$cgroup/../$file" >"$cgroup/$file"; done
  fi
done </proc/self/cgroup

mkdir -p node_modules/.vite node_modules/.vite-temp
(
  for cgroup in "${cgroups[@]}"; do echo "$BASHPID" >"$cgroup/cgroup.procs"; done
  exec unshare --mount --net --pid --uts --ipc --cgroup --fork --kill-child --propagation private \
    bash test/e2e/sandbox.sh "$@"
) &
sandbox=$!
code=0
wait "$sandbox" || code=$?
sandbox=
exit "$code"
