#!/usr/bin/env bash
# Runs a command on the committed source, in a Debian 12 that has only apt. This shows a missing
# install step, which a developer's machine hides. It needs root and debootstrap. FOLDER holds that
# system, and a later call finds it as the last one left it, with the source brought up to date.
#
# Usage: scripts/on_bare_debian.sh FOLDER COMMAND     such as './dev demo && ./dev test'
set -euo pipefail
system=$(readlink -m "${1:?the folder for the system}")
command=${2:?the command to run}
cd "$(dirname "${BASH_SOURCE[0]}")/.."

[[ -d $system/usr ]] || debootstrap --variant=minbase bookworm "$system" >/dev/null
# The host's way to the package registries, which may lead through a proxy.
cp /etc/resolv.conf /etc/hosts "$system/etc/"
cp /etc/ssl/certs/ca-certificates.crt "$system/host-certificates.crt"

mkdir -p "$system/spmap"
find "$system/spmap" -mindepth 1 -maxdepth 1 ! -name build ! -name .env -exec rm -r {} +
git archive HEAD | tar -x -C "$system/spmap"

# The mounts end with the namespace.
# shellcheck disable=SC2016  # The inner shell expands these.
exec unshare --mount bash -ec '
  mount --bind "$0" "$0" && mount -t proc proc "$0/proc" && mount --rbind /dev "$0/dev"
  exec chroot "$0" env -i HOME=/root LANG=C.UTF-8 PATH=/usr/sbin:/usr/bin \
    PIP_CERT=/host-certificates.crt bash -c "cd /spmap && $1"' "$system" "$command"
