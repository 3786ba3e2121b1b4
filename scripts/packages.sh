# shellcheck shell=bash
# The system packages that the project needs, and how to get them.

# What needs it, its name in Debian and Ubuntu, and how it is recognised on any system.
packages='
build  g++                   program  c++
build  meson                 program  meson
build  ninja-build           program  ninja
build  pkg-config            program  pkg-config
build  dpkg-dev              debian   dpkg-architecture
build  flatbuffers-compiler  program  flatc
build  libboost-dev          header   boost/interprocess/mapped_region.hpp
build  libbz2-dev            header   bzlib.h
build  libcli11-dev          module   CLI11
build  libfast-float-dev     header   fast_float/fast_float.h
build  libflatbuffers-dev    header   flatbuffers/flatbuffers.h
build  libfmt-dev            module   fmt
build  libhwy-dev            module   libhwy
build  libisal-dev           module   libisal
build  liblzma-dev           module   liblzma
build  libprotozero-dev      header   protozero/pbf_reader.hpp
build  liburing-dev          module   liburing
build  libutfcpp-dev         header   utf8cpp/utf8.h
build  libxxhash-dev         module   libxxhash
build  libzstd-dev           module   libzstd
build  nlohmann-json3-dev    module   nlohmann_json
build  robin-map-dev         header   tsl/robin_map.h
build  zlib1g-dev            module   zlib
test   ccache                program  ccache
test   cmake                 program  cmake
test   doxygen               program  doxygen
test   git                   program  git
test   libbenchmark-dev      module   benchmark
test   libeigen3-dev         module   eigen3
test   libgmock-dev          module   gmock
test   libgtest-dev          module   gtest
test   librapidcheck-dev     header   rapidcheck.h
test   python3-dev           env      Python.h
test   python3-venv          env      ensurepip
wheel  python3-dev           python   Python.h
wheel  python3-venv          python   ensurepip
remote libcurl4-openssl-dev  module   libcurl
remote nginx                 sbin     nginx
remote util-linux            program  setpriv
bench  libnginx-mod-http-echo file    /usr/lib/nginx/modules/ngx_http_echo_module.so
sanitize clang               program  clang++
sanitize libclang-rt-dev     runtime  asan
arm    g++-aarch64-linux-gnu program  aarch64-linux-gnu-g++
arm    qemu-user             program  qemu-aarch64
bare   debootstrap           sbin     debootstrap
lint   clang-format          program  clang-format
lint   clang-tidy            program  run-clang-tidy
lint   shellcheck            program  shellcheck
'

is_present() {
  case $1:$2 in
    program:c++) command -v "${CXX:-c++}" || ${CXX:-c++} --version ;;
    program:*) command -v "$2" ;;
    sbin:*) PATH=$PATH:/usr/sbin command -v "$2" ;;
    file:*) test -f "$2" ;;
    # Without dpkg-architecture, Meson installs into lib64, where Debian's CMake does not look.
    debian:*) [[ ! -f /etc/debian_version ]] || command -v "$2" ;;
    runtime:*) compgen -G "$(clang++ -print-runtime-dir)/libclang_rt.$2*" ;;
    module:*) pkg-config --exists "$2" ;;
    header:*)
      # shellcheck disable=SC2086  # These variables hold several words.
      printf '#if !__has_include(<%s>)\n#error\n#endif\n' "$2" |
        ${CXX:-c++} ${CPPFLAGS-} ${CXXFLAGS-} -E -x c++ -
      ;;
    python:Python.h)
      test -f "$(python3 -c 'import sysconfig; print(sysconfig.get_path("include"))')/$2"
      ;;
    python:*) python3 -c "import $2" ;;
    # With micromamba, the tests' environment has a Python of its own.
    env:*) command -v micromamba || is_present python "$2" ;;
  esac >/dev/null 2>&1
}

# Prints the table's lines, without their first column, for what these groups lack.
missing_packages() {
  local group package kind sign
  while read -r group package kind sign; do
    if [[ -n $group && " $* " == *" $group "* ]] && ! is_present "$kind" "$sign"; then
      printf '%-22s %s %s\n' "$package" "$kind" "$sign"
    fi
  done <<<"$packages"
}

as_root() { if ((EUID == 0)); then "$@"; else sudo "$@"; fi; }

apt_install() {
  as_root env DEBIAN_FRONTEND=noninteractive \
    apt-get install -qq -y --no-install-recommends -o DPkg::Lock::Timeout=300 "$@" >/dev/null
}

# The package would serve port 80 from now on, and the tests start an nginx of their own. So the
# service comes first, and is turned off. Where it brings the program along, it has started.
install_nginx_service_turned_off() {
  apt_install nginx-common &&
    as_root /usr/sbin/update-rc.d nginx disable &&
    as_root /usr/sbin/invoke-rc.d --quiet nginx stop
}

install_packages() {
  echo "Installing $*" >&2
  # One broken source fails the update, though the others may have all that is needed.
  as_root apt-get update -qq || true
  if [[ $* == *nginx* && ! -e /etc/init.d/nginx ]]; then install_nginx_service_turned_off || return; fi
  apt_install "$@"
}

can_install_packages() {
  [[ -f /etc/debian_version ]] && command -v apt-get && { ((EUID == 0)) || command -v sudo; }
} >/dev/null

# Installs what it can of these groups, and prints the lines of what they still lack.
complete_packages() {
  local missing names
  missing=$(missing_packages "$@")
  if [[ -n $missing ]] && can_install_packages; then
    mapfile -t names < <(cut -d ' ' -f 1 <<<"$missing")
    install_packages "${names[@]}" >&2 || true
    missing=$(missing_packages "$@")
  fi
  echo "$missing"
}

# require_packages GROUP...
require_packages() {
  local missing
  missing=$(complete_packages "$@")
  if [[ -n $missing ]]; then
    echo "Please install these, then try again (Debian's name, and what was looked for):" >&2
    echo "$missing" >&2
    return 1
  fi
}

# want_packages GROUP...: for groups without which only some tests or benchmarks are skipped.
want_packages() {
  local missing
  missing=$(complete_packages "$@")
  if [[ -n $missing ]]; then printf 'Going on without these:\n%s\n' "$missing" >&2; fi
}
