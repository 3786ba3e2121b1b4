# shellcheck shell=bash
# The Python environment of the tests, linters and benchmarks. pyproject.toml says what is in it.

environment=$PWD/.env
installer=

# Changes with the requirements, and with the checkout's place, since an environment cannot move.
environment_key() { echo "$environment" && sed '/^\[tool\./,$d' pyproject.toml; }

environment_is_ready() { environment_key | cmp -s - "$environment/ready"; }

list_requirements() {
  "$environment/bin/python" - <<'END'
import tomllib

with open("pyproject.toml", "rb") as file:
    settings = tomllib.load(file)
extras = settings["project"]["optional-dependencies"]
needed = settings["build-system"]["requires"] + settings["project"]["dependencies"]
print(*needed, *extras["torch"], *extras["test"], *extras["lint"], sep="\n")
END
}

create_environment() {
  rm -rf "$environment"
  if command -v micromamba >/dev/null; then
    # PyPI's torch brings several GB of CUDA; with this one in place, pip leaves it out.
    micromamba create --quiet --yes --prefix "$environment" --override-channels \
      --channel conda-forge python=3.11 pip pytorch-cpu
  else
    python3 -m venv "$environment"
  fi && echo "$environment" >"$environment/created"
}

install_environment() {
  rm -f "$environment/ready"
  if [[ $(cat "$environment/created" 2>/dev/null) != "$environment" ]]; then
    create_environment || return
  fi
  list_requirements >"$environment/requirements.txt" &&
    "$environment/bin/python" -m pip install --quiet --no-compile \
      --requirement "$environment/requirements.txt" &&
    environment_key >"$environment/ready"
}

# Installs in the background, if there is anything to install.
start_environment() {
  environment_is_ready && return
  echo "Installing the Python packages into .env/ (see .cache/environment.log)" >&2
  mkdir -p .cache
  # A background job would otherwise outlive Ctrl-C.
  (
    trap - INT
    install_environment
  ) >.cache/environment.log 2>&1 &
  installer=$!
}

finish_environment() {
  if [[ -n $installer ]] && ! wait "$installer"; then
    cat .cache/environment.log >&2
    return 1
  fi
}
