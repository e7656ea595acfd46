# shellcheck shell=bash
# What the scripts share: installing what is missing, building, and starting and stopping servers.
# Sourcing it changes to the repository's root.

cd "$(dirname "${BASH_SOURCE[0]}")/.." || exit

say() { printf '==> %s\n' "$*" >&2; }

die() {
  printf 'error: %s\n' "$*" >&2
  exit 1
}

has() { command -v "$1" >/dev/null; }

# Installs Debian packages, or says which to install.
install() {
  local root=()
  [[ $EUID == 0 ]] || root=(sudo -n)
  if ! has apt-get || ! "${root[@]}" true 2>/dev/null; then
    die "please install: $* (Debian and Ubuntu: sudo apt-get install $*)"
  fi
  say "Installing $*"
  # Scripts that run at once take turns, since apt-get fails while another holds its locks.
  {
    flock 9
    "${root[@]}" apt-get update -qq 9<&-
    "${root[@]}" env DEBIAN_FRONTEND=noninteractive apt-get install -qq --no-install-recommends "$@" >/dev/null 9<&-
  } 9<scripts/lib.sh
}

# need PROGRAM PACKAGE...
need() { has "$1" || install "${@:2}"; }

need_cargo() { has cargo || die "please install Rust 1.94 or later: https://rustup.rs"; }

need_rust() {
  need_cargo
  [[ -d $(rustc --print target-libdir --target wasm32-wasip2) ]] && return
  has rustup || die "please install Rust's standard library for the target wasm32-wasip2"
  say "Installing the Wasm target"
  rustup target add wasm32-wasip2
}

# Debian 12's Go is older than the 1.22 that adapters/go needs.
need_go() {
  has go && return
  need_conda go go-nocgo=1.26
  PATH=$PATH:$PWD/target/go/bin
}

# Makes a virtual environment from a requirements file, in target/venv/NAME.
need_python() {
  local name=$1 requirements=$2 venv=target/venv/$1
  cmp -s "$requirements" "$venv/requirements.txt" && return
  python3 -c 'import ensurepip' 2>/dev/null || install python3 python3-venv
  say "Installing Python packages for $name"
  python3 -m venv --clear "$venv"
  "$venv/bin/pip" install --quiet --disable-pip-version-check -r "$requirements"
  cp "$requirements" "$venv/requirements.txt"
}

# need_conda NAME PACKAGE...: installs packages from conda-forge in target/NAME.
need_conda() {
  has micromamba || die "please install micromamba: https://mamba.readthedocs.io"
  [[ -d target/$1 ]] || micromamba create --quiet --yes --prefix "$PWD/target/$1" --channel conda-forge "${@:2}"
}

# Installs the locked packages of a directory with a package.json.
need_node() {
  need npm nodejs npm
  [[ $1/node_modules/.package-lock.json -nt $1/package-lock.json ]] && return
  say "Installing Node packages in $1"
  npm ci --prefix "$1" --silent --no-audit --no-fund
}

# Builds the packages named, or else the four components that the manifests use. The middleware is
# never built with others: Cargo would merge its SDK feature, and so its import, into them.
# shellcheck disable=SC2120 # Other scripts name packages.
build_wasm() {
  local packages=("$@")
  (($#)) || packages=(edge-session-{proxy,admin,reaper,cron})
  need_rust
  [[ -d target/wasm32-wasip2/release ]] || say "Building the components. The first build takes a few minutes."
  cargo build --locked --release --target wasm32-wasip2 "${packages[@]/#/--package=}"
}

SERVER=${EDGE_SERVER:-$PWD/target/release/edge-session}

# build_server [dev]: builds the native server, and sets SERVER to its path. `dev` is quick to build
# and slow to run. EDGE_SERVER names a program to use instead.
build_server() {
  [[ ! ${EDGE_SERVER-} ]] || return 0
  local profile=${1-release}
  SERVER=$PWD/target/${profile/dev/debug}/edge-session
  need_cargo
  need cc gcc libc6-dev
  [[ -x $SERVER ]] || say "Building the server. The first build takes a few minutes."
  cargo build --locked --profile "$profile" --package edge-session-server
}

build_host() {
  need_rust
  pkg-config --exists openssl 2>/dev/null || [[ $OSTYPE == darwin* ]] || install pkg-config libssl-dev
  if [[ ! -x $STAND_IN ]]; then
    say "Building tests/host, a stand-in for Spin. The first build compiles Wasmtime: 10 minutes on two cores."
  fi
  cargo build --locked --release --manifest-path tests/host/Cargo.toml
}

STAND_IN=$PWD/tests/host/target/release/edge-host

# Exports EDGE_HOST, the program that runs manifests: Spin if it is on PATH, and else the stand-in.
# Under EDGE_MODE=native it exports EDGE_SERVER instead, and tests run on the native server.
choose_host() {
  if [[ ${EDGE_MODE-} == native* ]]; then
    build_server dev
    export EDGE_SERVER=$SERVER
    say "Host: the native server"
  elif has spin; then
    EDGE_HOST=$(command -v spin)
    say "Host: $(spin --version)"
  else
    build_host
    EDGE_HOST=$STAND_IN
    say "Host: tests/host, since spin is not on PATH"
  fi
  export EDGE_HOST
}

default_host() { if has spin; then echo spin; else echo native; fi; }

# build_for HOST [dev]: builds what spin, native or stand-in needs. For a host of components it
# exports EDGE_HOST, which for spin may already name a program that is not on PATH.
build_for() {
  case $1 in
    native) build_server "${@:2}" ;;
    spin)
      EDGE_HOST=$(command -v "${EDGE_HOST:-spin}") || die "please install Spin, or use --host native"
      build_wasm
      ;;
    stand-in)
      EDGE_HOST=$STAND_IN
      build_wasm
      build_host
      ;;
    *) die "--host must be spin, native or stand-in" ;;
  esac
  export EDGE_HOST
}

is_listening() { (exec 3<>"/dev/tcp/127.0.0.1/$1") 2>/dev/null; }

# The first port from $1 up that nothing listens on.
free_port() {
  local port=$1
  while is_listening "$port"; do port=$((port + 1)); done
  echo "$port"
}

# await_port PORT PID: fails if the process ends first.
await_port() {
  until is_listening "$1"; do
    kill -0 "$2" 2>/dev/null || die "the server for port $1 did not start"
    sleep 0.1
  done
}

# Ends the background jobs when this shell ends, by Ctrl-C or otherwise.
stop_jobs_on_exit() {
  trap 'exit 130' INT
  trap 'exit 143' TERM HUP
  # shellcheck disable=SC2046
  trap 'kill $(jobs -p) 2>/dev/null || true; wait' EXIT
}

# start_background NICENESS COMMAND...: runs one command beside this script, and ends it if the script ends first.
start_background() {
  BACKGROUND_NAME=${*:2}
  BACKGROUND_LOG=$(mktemp)
  say "Starting $BACKGROUND_NAME in the background"
  # Job control gives it a process group, so that its children can be ended with it.
  set -m
  nice -n "$@" </dev/null >"$BACKGROUND_LOG" 2>&1 &
  BACKGROUND_PID=$!
  set +m
  trap 'exit 130' INT
  trap 'exit 143' TERM HUP
  trap 'kill -- "-$BACKGROUND_PID" 2>/dev/null || true; rm -f "$BACKGROUND_LOG"' EXIT
}

# Waits for that command, prints its output, and fails if it failed.
finish_background() {
  local status=0
  say "Waiting for $BACKGROUND_NAME"
  wait "$BACKGROUND_PID" || status=$?
  trap - EXIT
  cat "$BACKGROUND_LOG"
  rm "$BACKGROUND_LOG"
  ((status == 0)) || die "$BACKGROUND_NAME failed"
}
