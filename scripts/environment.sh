# shellcheck shell=bash
# The Python environment of the tests, linters and benchmarks. pyproject.toml says what is in it.

environment=$PWD/.env
installer=
versions=newest
torch_pin=

# Turns to a second environment, which has each dependency at its floor.
use_oldest_versions() {
  environment=$PWD/.env-oldest
  versions=oldest
  torch_pin=$(sed -n 's/.*"torch>=\([0-9.]*\)".*/==\1/p' pyproject.toml)
}

# Changes with the requirements, and with the checkout's place, since an environment cannot move.
environment_key() { echo "$environment" && sed '/^\[tool\./,$d' pyproject.toml; }

environment_is_ready() { environment_key | cmp -s - "$environment/ready"; }

list_requirements() { "$environment/bin/python" scripts/list_requirements.py "$1"; }

create_environment() {
  rm -rf "$environment"
  if command -v micromamba >/dev/null; then
    # PyPI's torch brings several GB of CUDA; with this one in place, pip leaves it out.
    micromamba create --quiet --yes --prefix "$environment" --override-channels \
      --channel conda-forge python=3.11 pip "pytorch-cpu$torch_pin"
  else
    python3 -m venv "$environment"
  fi && echo "$environment$torch_pin" >"$environment/created"
}

install_environment() {
  rm -f "$environment/ready"
  if [[ $(cat "$environment/created" 2>/dev/null) != "$environment$torch_pin" ]]; then
    create_environment || return
  fi
  list_requirements $versions >"$environment/requirements.txt" &&
    "$environment/bin/python" -m pip install --quiet --no-compile \
      --requirement "$environment/requirements.txt" &&
    environment_key >"$environment/ready"
}

# Installs in the background, if there is anything to install.
start_environment() {
  environment_is_ready && return
  echo "Installing the Python packages into ${environment##*/}/ (see .cache/environment.log)" >&2
  mkdir -p .cache
  # A background job would otherwise outlive Ctrl-C.
  (
    trap - INT
    install_environment
  ) >.cache/environment.log 2>&1 &
  installer=$!
}

# The tests' S3 server. Only conda-forge has it, and without it those tests are skipped.
install_minio() {
  if [[ -d $environment/conda-meta && ! -x $environment/bin/minio ]]; then
    micromamba install --quiet --yes --prefix "$environment" --override-channels \
      --channel conda-forge --no-deps minio-server || echo "Going on without minio-server" >&2
  fi
}

finish_environment() {
  if [[ -n $installer ]] && ! wait "$installer"; then
    cat .cache/environment.log >&2
    return 1
  fi
  install_minio
}
