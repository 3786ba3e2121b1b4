# shellcheck shell=bash
# Configuring, compiling and testing with Meson. It needs packages.sh.

# With relative paths, ccache can give a wheel's build the objects of build/.
export CCACHE_BASEDIR=$PWD

# Meson caches what it has found, and what it has missed, for as long as a build folder lives. This
# changes whenever those answers may have.
toolchain_key() {
  echo "$PWD ${CXX-} ${CPPFLAGS-} ${CXXFLAGS-} ${LDFLAGS-} ${PKG_CONFIG_PATH-}"
  meson --version
  ${CXX:-c++} --version
  missing_packages build test remote
  if command -v dpkg-query >/dev/null; then dpkg-query --show; fi
}

# configure FOLDER [OPTION...]: keeps the options that FOLDER already has, but for those given.
configure() {
  local folder=$1 key log again=()
  key=$(toolchain_key)
  if [[ -f $folder/meson-private/coredata.dat ]]; then
    again=(--wipe)
    if [[ $(cat "$folder/toolchain-key" 2>/dev/null) == "$key" ]]; then again=(--reconfigure); fi
  fi
  rm -f "$folder/toolchain-key"
  if ! log=$(meson setup "${again[@]}" "$@" 2>&1); then
    echo "$log" >&2
    return 1
  fi
  echo "$key" >"$folder/toolchain-key"
}

# compile FOLDER [TARGET...]: Ninja's default of two more jobs than cores only costs memory here.
compile() { ninja -C "$1" -j "$(nproc)" "${@:2}"; }

# run_suites FOLDER [OPTION...]: runs `meson test`, and ends with the line "N passed, N failed".
run_suites() {
  local status=0 time_factor=3
  if [[ ${SPMAP_LONG_TESTS-} == 1 ]]; then time_factor=0; fi
  rm -f "$1"/*.xml "$1"/meson-logs/testlog*.json
  # The Python suites take several GB each, so no more than two run at once.
  GTEST_BRIEF=1 meson test --print-errorlogs --num-processes 2 --timeout-multiplier $time_factor \
    -C "$@" </dev/null || status=1
  python3 scripts/count_tests.py "$1" && return $status
}
