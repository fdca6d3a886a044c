# shellcheck shell=bash
# What the scripts beside this file and .ci/run share. Source it.

root=$(cd "$(dirname "${BASH_SOURCE[0]}")/.." && pwd -P)

build_packages=(g++ cmake ninja-build libboost-dev libboost-context-dev libboost-thread-dev libtbb-dev libcli11-dev)
# shellcheck disable=SC2034 # for the scripts that source this
test_packages=("${build_packages[@]}" libgtest-dev nlohmann-json3-dev)

say() { printf 'tasuki: %s\n' "$*" >&2; }

die() {
  say "$@"
  exit 1
}

# Prints the comment at the top of the running script, and exits.
show_usage() {
  sed -n '1d; /^#/!q; s/^# \?//p' "$0"
  exit
}

have() { command -v "$1" >/dev/null; }

# links HEADER [LINKER_FLAG...]: whether the compiler finds a library.
links() {
  local compiler
  read -ra compiler <<<"${CXX:-g++}"
  printf '#if !__has_include(<%s>)\n#error\n#endif\nint main() {}\n' "$1" |
    "${compiler[@]}" -x c++ - -o /dev/null "${@:2}" 2>/dev/null
}

# present PACKAGE: whether the machine has what that Debian package gives, however it was installed.
present() {
  case $1 in
    g++) links cstddef ;;
    ninja-build) have ninja ;;
    libboost-dev) links boost/lockfree/queue.hpp ;;
    libboost-context-dev) links boost/context/fiber.hpp -lboost_context ;;
    libboost-thread-dev) links boost/thread.hpp -lboost_thread ;;
    libtbb-dev) links oneapi/tbb.h -ltbb ;;
    libgtest-dev) links gtest/gtest.h -lgtest ;;
    libcli11-dev) links CLI/CLI.hpp ;;
    nlohmann-json3-dev) links nlohmann/json.hpp ;;
    python3-venv) python3 -c 'import ensurepip' 2>/dev/null ;;
    python3-dev) [[ -e $(python3 -c 'import sysconfig; print(sysconfig.get_path("include"))')/Python.h ]] ;;
    python3-pip) python3 -c 'import pip' 2>/dev/null ;;
    *) have "$1" ;;
  esac
}

# require PACKAGE...: installs those of these Debian packages that are missing.
require() {
  local package missing=() as_root=()
  for package in "$@"; do
    present "$package" || missing+=("$package")
  done
  ((${#missing[@]} > 0)) || return 0

  if ! have apt-get; then
    say "missing, by their Debian names: ${missing[*]}"
    # The compiler's default paths say nothing about libraries that CMake has been pointed to.
    [[ -z ${CMAKE_PREFIX_PATH:-} ]] || return 0
    die "install this system's equivalents, or set CMAKE_PREFIX_PATH to where they are"
  fi
  if ((EUID != 0)); then
    have sudo || die "packages are missing and there is no sudo; as root, run: apt-get install ${missing[*]}"
    as_root=(sudo)
  fi

  say "installing missing packages with apt-get: ${missing[*]}"
  {
    # One unreachable source fails the update, although the others may have all that we need.
    "${as_root[@]}" apt-get update -qq || true
    "${as_root[@]}" env DEBIAN_FRONTEND=noninteractive \
      apt-get install -qq --yes --no-install-recommends "${missing[@]}"
  } </dev/null >&2 || die "could not install: ${missing[*]}"
}

# Whether there is an nvcc. Puts the toolkit's usual folder on PATH, which its installers do not.
find_nvcc() {
  [[ -z ${CUDACXX:-} ]] || return 0
  have nvcc && return
  [[ -x /usr/local/cuda/bin/nvcc ]] && export PATH=$PATH:/usr/local/cuda/bin
}

# Prints the version of the nvcc that find_nvcc has found, such as 12.4.
nvcc_version() { "${CUDACXX:-nvcc}" --version | sed -n 's/.*release \([0-9.]*\),.*/\1/p'; }

# fetch_from_pypi PACKAGE FOLDER: unless the folder is there.
fetch_from_pypi() {
  [[ ! -d $2 ]] || return 0
  require python3-pip
  say "installing into $2: $1"
  python3 -m pip install --quiet --disable-pip-version-check --no-deps --target "$2" "$1" >&2
}

# Sets NVSHMEM_ROOT, unless it is set, to a copy in build/ of NVIDIA's package from PyPI for that nvcc.
fetch_nvshmem() {
  [[ -z ${NVSHMEM_ROOT:-} ]] || return 0
  local major
  major=$(nvcc_version | cut -d. -f1)
  fetch_from_pypi "nvidia-nvshmem-cu$major==3.4.5" "$root/build/nvshmem-cu$major"
  export NVSHMEM_ROOT=$root/build/nvshmem-cu$major/nvidia/nvshmem
}

# The same for SANITIZER_API_ROOT, if the toolkit has no compute-sanitizer folder.
fetch_sanitizer_api() {
  local version folder toolkit
  toolkit=$(dirname "$(readlink -f "$(command -v "${CUDACXX:-nvcc}")")")/..
  [[ -z ${SANITIZER_API_ROOT:-} && ! -d $toolkit/compute-sanitizer/include ]] || return 0
  version=$(nvcc_version)
  folder=$root/build/sanitizer-api-$version
  if [[ $version == 12.* ]]; then
    fetch_from_pypi "nvidia-cuda-sanitizer-api-cu12==$version.*" "$folder"
  else
    fetch_from_pypi "nvidia-cuda-sanitizer-api==$version.*" "$folder"
  fi
  SANITIZER_API_ROOT=$(dirname "$(find "$folder" -name sanitizer_patching.h)")/..
  export SANITIZER_API_ROOT
}

python_tools=${XDG_CACHE_HOME:-$HOME/.cache}/tasuki/python

pip() { "$python_tools/bin/python" -m pip --quiet --disable-pip-version-check "$@" </dev/null >&2; }

# install_python_tools REQUIREMENTS: into a virtual environment that all checkouts share.
install_python_tools() {
  require python3-venv
  [[ -x $python_tools/bin/pip && -x $python_tools/bin/python ]] || python3 -m venv --clear "$python_tools"
  pip install --requirement "$1"
}

# use_ccache FOLDER: sends the compilers of new CMake builds through ccache. What is compiled under FOLDER is found
# again from another copy of it.
use_ccache() {
  require ccache
  export CMAKE_CXX_COMPILER_LAUNCHER=ccache CMAKE_CUDA_COMPILER_LAUNCHER=ccache CCACHE_BASEDIR=$1 CCACHE_NOHASHDIR=1
  # A unity build names its files by their whole paths, which would show in __FILE__.
  [[ ${CXXFLAGS:-} == *-ffile-prefix-map=* ]] || export CXXFLAGS="${CXXFLAGS:-} -ffile-prefix-map=$1=."
}

# configure NAME [CMAKE_OPTION...]: sets up build/NAME.
configure() {
  local folder=$root/build/$1 options=("${@:2}")
  # CMake remembers that it found no nvcc, even after one has been installed.
  if find_nvcc && grep -qs '^CMAKE_CUDA_COMPILER:.*NOTFOUND' "$folder/CMakeCache.txt"; then
    options+=(--fresh)
  fi
  cmake -S "$root" -B "$folder" -G Ninja "${options[@]}" </dev/null >&2
}

# build NAME [TARGET...]: builds those targets in build/NAME, or all of them.
build() {
  local targets=("${@:2}")
  cmake --build "$root/build/$1" --parallel "${CMAKE_BUILD_PARALLEL_LEVEL:-$(nproc)}" \
    --target "${targets[@]:-all}" </dev/null >&2
}

# run_tests NAME [CTEST_OPTION...]: runs the tests of build/NAME.
run_tests() {
  ctest --test-dir "$root/build/$1" --parallel "${CTEST_PARALLEL_LEVEL:-$(nproc)}" --output-on-failure \
    --no-tests=error "${@:2}"
}
