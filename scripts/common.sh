# Shared by the scripts: installing what is missing, and building.

root=$(cd "$(dirname "${BASH_SOURCE[0]}")/.." && pwd)
tools=${MICROTASK_TOOLS:-$root/.tools}

# shellcheck disable=SC2034 # the scripts that source this use it
BUILD_PACKAGES=(gcc libc6-dev make cmake lua5.4 liblua5.4-dev lua-lpeg lua-argparse lua-dkjson
  lua-luv libcurl4-openssl-dev zlib1g-dev libbrotli-dev libssl-dev libidn2-dev
  libnghttp2-dev)

die() {
  echo "$(basename "$0"): $*" >&2
  exit 1
}

as_root() {
  if [ "$(id -u)" = 0 ]; then "$@"; else sudo "$@"; fi
}

# apt fails if another is at work, so scripts that run side by side take turns.
apt_get() {
  as_root flock /var/lock/microtask-apt env DEBIAN_FRONTEND=noninteractive apt-get "$@" >&2 </dev/null
}

update_package_lists() {
  [ -n "${MICROTASK_NO_INSTALL:-}" ] || apt_get update -qq
}

# Installs whichever of these Debian packages are missing.
need_packages() {
  [ -z "${MICROTASK_NO_INSTALL:-}" ] || return 0
  if ! command -v dpkg-query >/dev/null || ! command -v apt-get >/dev/null; then
    die "this is not Debian. Install what these packages hold, then set MICROTASK_NO_INSTALL=1: $*"
  fi
  local package missing=()
  for package in "$@"; do
    dpkg-query -W -f '${Status}\n' "$package" 2>/dev/null | grep -q 'ok installed' ||
      missing+=("$package")
  done
  [ ${#missing[@]} -gt 0 ] || return 0
  echo "Installing Debian packages: ${missing[*]}" >&2
  update_package_lists
  apt_get install -y -qq --no-install-recommends "${missing[@]}"
}

# need_command COMMAND PACKAGE: a command that is on PATH will do, wherever it came from.
need_command() {
  command -v "$1" >/dev/null || need_packages "$2"
}

# need_conda NAME SPEC...: installs conda-forge packages into $tools/NAME.
need_conda() {
  local prefix=$tools/$1
  shift
  [ ! -e "$prefix/.complete" ] || return 0
  command -v micromamba >/dev/null || die "install micromamba, which fetches from conda-forge: $*"
  echo "Installing from conda-forge: $*" >&2
  rm -rf "$prefix"
  micromamba create -y -q -p "$prefix" -c conda-forge "$@" >&2 </dev/null
  touch "$prefix/.complete"
}

# enter_suite FOLDER SUITE TYPE: empties FOLDER and enters it, and sets `apt` to an apt-get for that
# suite's packages of that type. An empty SUITE means this release. It uses a private list of
# sources, so that the machine's own stays as it is.
enter_suite() {
  rm -rf "$1"
  mkdir -p "$1/lists/partial"
  cd "$1" || exit
  # shellcheck disable=SC2016 # these variables are apt's
  apt-get indextargets --no-release-info --format '$(REPO_URI) $(RELEASE)' 'Component: main' |
    awk -v suite="$2" -v type="$3" '/debian/ && (!suite || !/security/) { print type, $1, suite ? suite : $2, "main" }' |
    sort -u >sources.list
  apt=(apt-get -qq -o "Dir::Etc::sourcelist=$PWD/sources.list"
    -o Dir::Etc::sourceparts=/dev/null -o "Dir::State::lists=$PWD/lists" -o Dir::Cache::pkgcache=
    -o Dir::Cache::srcpkgcache= -o "APT::Sandbox::User=$(id -un)")
  "${apt[@]}" update
}

# need_debian_sources FOLDER SUITE PACKAGE...: unpacks each package's upstream source into
# FOLDER/PACKAGE, beside what was downloaded.
need_debian_sources() (
  need_packages xz-utils
  enter_suite "$1" "$2" deb-src
  "${apt[@]}" source --only-source --download-only ${2:+--tar-only} "${@:3}"
  for package in "${@:3}"; do
    mkdir "$package"
    tar xf "$package"_*.orig.tar.*[z2] --strip-components=1 -C "$package"
  done
)

# need_debian_binaries NAME SUITE PACKAGE...: unpacks these packages alone into $tools/NAME.
need_debian_binaries() (
  [ ! -e "$tools/$1/.complete" ] || return 0
  enter_suite "$tools/$1" "$2" deb
  "${apt[@]}" download "${@:3}"
  for package in *.deb; do dpkg -x "$package" .; done
  rm -r lists
  touch .complete
)

# need_npm NAME PACKAGE...: installs npm packages into $tools/NAME.
need_npm() {
  local prefix=$tools/$1
  shift
  [ ! -e "$prefix/.complete" ] || return 0
  need_command npm npm
  echo "Installing from npm: $*" >&2
  npm install --silent --no-audit --no-fund --prefix "$prefix" "$@" >&2 </dev/null
  touch "$prefix/.complete"
}

# Lets Node's scripts require our peer for WebSockets, a driver of browsers, and DevTools' reader.
need_node_peers() {
  need_npm peers ws@8.18.0 puppeteer-core@24.15.0 @paulirish/trace_engine@0.0.71
  export NODE_PATH=$tools/peers/node_modules
}

# Runs scripts/find-llhttp. A machine that is new may have no list of packages yet.
# shellcheck disable=SC2120 # only scripts/pack gives it an option
find_llhttp() {
  "$root/scripts/find-llhttp" "$tools/llhttp" "$@" 2>/dev/null || {
    update_package_lists && "$root/scripts/find-llhttp" "$tools/llhttp" "$@"
  }
}

# run_cmake SOURCE FOLDER [CMAKE_OPTION...]: builds, and shows the log only if that fails.
run_cmake() {
  mkdir -p "$2"
  { cmake -S "$1" -B "$2" "${@:3}" && cmake --build "$2" -j "$(nproc)"; } >"$2/log" 2>&1 </dev/null || {
    cat "$2/log" >&2
    die "the build failed"
  }
}

# build NAME [CMAKE_OPTION...]: builds into build/NAME, and points Lua at the result.
build() {
  build_dir=$root/build/$1
  llhttp=$(find_llhttp | tr '\n' ' ')
  run_cmake "$root" "$build_dir" -DMICROTASK_LLHTTP="$llhttp" "${@:2}"
  export LUA_PATH_5_4="$root/lua/?.lua;${LUA_PATH_5_4:-${LUA_PATH:-;}}"
  export LUA_CPATH_5_4="$build_dir/?.so;${LUA_CPATH_5_4:-${LUA_CPATH:-;}}"
}
