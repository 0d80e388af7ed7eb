#!/usr/bin/env bash
# The first process in the namespaces that run.sh makes. It puts the host out of reach, and runs the tests.
set -euo pipefail
if [ $$ != 1 ]; then echo "Use npm run e2e, as this script must not run on the host" >&2 && exit 1; fi
mount -t proc proc /proc
hierarchies=$(findmnt -nl -t cgroup,cgroup2 -o TARGET,FSTYPE,FS-OPTIONS | tac | sort -u -k1,1)

# Only the scratch folder can be written to.
while read -r target; do
  case $target in /proc | /proc/* | /dev | /dev/* | /sys | /sys/*) continue ;; esac
  mount -o remount,bind,ro "$target"
done < <(findmnt -nl -o TARGET | sort -u)
mount --bind "$E2E_SCRATCH" "$E2E_SCRATCH"
mount -o remount,bind,rw "$E2E_SCRATCH"
mkdir "$E2E_SCRATCH"/{lib,log,tmp,home,sysctl}
mount --bind "$E2E_SCRATCH/lib" /var/lib
mount --bind "$E2E_SCRATCH/log" /var/log
for folder in /run /var/cache /dev/shm node_modules/.vite node_modules/.vite-temp; do mount -t tmpfs tmpfs "$folder"; done
mount --make-shared /var/lib
mount --make-shared /run

# Mounted afresh, each hierarchy has our own cgroup as its root.
umount -R -l /sys
mount -t sysfs -o ro sysfs /sys
mount -t tmpfs tmpfs /sys/fs/cgroup
while read -r target type options; do
  mkdir -p "$target"
  if [ "$type" = cgroup2 ]; then mount -t cgroup2 cgroup2 "$target"; continue; fi
  mount -t cgroup -o "$(sed -E 's/,(release_agent=[^,]*|xattr|clone_children)//g' <<<"$options")" cgroup "$target"
done <<<"$hierarchies"
if [ -f /sys/fs/cgroup/cgroup.controllers ]; then
  # Under cgroup v2 a cgroup has either processes or children with limits.
  mkdir /sys/fs/cgroup/tests
  echo 1 >/sys/fs/cgroup/tests/cgroup.procs
fi

# Only the network's sysctls are ours. The kubelet sets these others unless it reads what it wants.
mount --bind /proc/sys/net /proc/sys/net
mount --rbind /proc/sys /proc/sys
mount -o remount,bind,ro /proc/sys
for setting in vm/overcommit_memory=1 vm/panic_on_oom=0 kernel/panic=10 kernel/panic_on_oops=1 \
  kernel/keys/root_maxkeys=1000000 kernel/keys/root_maxbytes=25000000; do
  file=$E2E_SCRATCH/sysctl/$(basename "${setting%=*}")
  echo "${setting#*=}" >"$file"
  if [ -e "/proc/sys/${setting%=*}" ]; then mount --bind "$file" "/proc/sys/${setting%=*}"; fi
done

export HOME=$E2E_SCRATCH/home TMPDIR=$E2E_SCRATCH/tmp
export PATH=$PATH:$E2E_DEBIAN/usr/bin:$E2E_DEBIAN/usr/sbin:$E2E_DEBIAN/bin:$E2E_DEBIAN/sbin
# buildah starts itself with an empty environment, so LD_LIBRARY_PATH would not lead to its libraries.
ldconfig -X -C "$E2E_SCRATCH/ld.so.cache" "$E2E_DEBIAN"/{usr/,}lib/*-linux-gnu
mount --bind "$E2E_SCRATCH/ld.so.cache" /etc/ld.so.cache
unset {http,https,all}_proxy {HTTP,HTTPS,ALL}_PROXY
hostname node
ip link set lo up
# There is no kube-proxy, so the API server listens on the address of its Service.
ip address add 10.96.0.1/32 dev lo
ip address add 10.97.0.1/32 dev lo

# Not `exec`, since the first process must reap what the container runtime leaves.
node_modules/.bin/vitest run --config test/e2e/vitest.config.ts "$@" &
wait $!
