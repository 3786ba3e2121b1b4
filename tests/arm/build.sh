#!/usr/bin/env bash
# Cross-compiles for aarch64 into build-arm/build, with Debian's arm64 libraries unpacked into
# build-arm/sysroot. The system itself gets no arm64 package.
#
# Usage: tests/arm/build.sh [TARGET...]
set -euo pipefail
cd "$(dirname "${BASH_SOURCE[0]}")/../.."
source scripts/packages.sh
source scripts/build.sh

folder=$PWD/build-arm
sysroot=$folder/sysroot

# The system's apt, with its own sources and keys, as if on an arm64 machine with nothing installed.
download_for_arm64() {
  local state=$folder/apt
  rm -rf "$state"
  mkdir -p "$state"/{lists,archives}/partial
  cat >"$state/apt.conf" <<END
// The system's hooks look after the system's own lists.
#clear APT::Update;
#clear APT::Architectures;
APT::Architecture "arm64";
APT::Architectures { "arm64"; };
APT::Sandbox::User "$(id -un)";
Dir::Cache "$state";
Dir::Log "$state";
Dir::State "$state";
Dir::State::status "/dev/null";
Debug::NoLocking "true";
END
  # One broken source fails the update, though the others may have all that is needed.
  apt-get -c "$state/apt.conf" -qq update || true
  apt-get -c "$state/apt.conf" -qq install --download-only --no-install-recommends "$@"
}

make_sysroot() {
  local archive link
  echo "Unpacking the arm64 libraries into $sysroot" >&2
  download_for_arm64 "$@"
  rm -rf "$sysroot" "$folder/build"
  mkdir -p "$sysroot/usr/lib"
  ln -s usr/lib "$sysroot/lib"
  for archive in "$folder"/apt/archives/*.deb; do
    dpkg-deb --fsys-tarfile "$archive" | tar -x --keep-directory-symlink -C "$sysroot"
  done
  rm -r "$folder/apt"
  # An absolute link would lead to the system's own libraries.
  find "$sysroot" -lname '/*' -print0 | while read -rd '' link; do
    ln -sfnr "$sysroot$(readlink "$link")" "$link"
  done
}

require_packages build test arm
mapfile -t libraries < <(awk '$1 ~ /^(build|test)$/ && $3 ~ /^(header|module)$/ { print $2 }' <<<"$packages")
# The sysroot is made again for other compilers, since FlatBuffers' headers must have flatc's version.
versions=$(dpkg-query --show g++-aarch64-linux-gnu flatbuffers-compiler && echo "${libraries[*]}")
if [[ $(cat "$sysroot/versions" 2>/dev/null) != "$versions" ]]; then
  make_sysroot "${libraries[@]}"
  echo "$versions" >"$sysroot/versions"
fi

printf "[constants]\nsysroot = '%s'\n" "$sysroot" >"$folder/sysroot.ini"
configure "$folder/build" --cross-file "$folder/sysroot.ini" --cross-file tests/arm/aarch64.ini \
  -Dtests=enabled -Dbenchmarks=disabled
compile "$folder/build" "$@"
