# shellcheck shell=bash
# What the scripts share: installing what is missing, and building. Nothing here reads
# standard input or writes to standard output, which both belong to the user's script.

root=$(cd -P -- "$(dirname -- "${BASH_SOURCE[0]}")/.." >/dev/null && pwd)
build=${CUSH_BUILD:-$root/build}
[[ $build == /* ]] || build=$PWD/$build
data_home=${XDG_DATA_HOME:-}
[[ $data_home == /* ]] || data_home=${HOME:-}/.local/share

# NVIDIA's own packages. nvcc's brings ptxas, and lets CMake recognise the toolkit.
CUDA_WHEELS=(nvidia-cuda-nvcc==13.0.88 nvidia-cuda-nvrtc==13.0.88 nvidia-cuda-runtime==13.0.96
  nvidia-cuda-crt==13.0.88 nvidia-nvvm==13.0.88 nvidia-cuda-cccl==13.0.85 nvidia-curand==10.4.0.35)

# Only whole programs that use cuBLAS or cuRAND's host API need these.
LIBRARY_WHEELS=(nvidia-cublas==13.1.0.3 nvidia-curand==10.4.0.35)

say() { printf 'cush: %s\n' "$*" >&2; }

fail() {
  say "$@"
  exit 1
}

has() { command -v "$1" >/dev/null; }

preprocesses() { printf '%s\n' "$@" | "${CC:-cc}" -E -x c - >/dev/null 2>&1; }

has_lua_headers() {
  local folder
  for folder in lua5.4/ lua-5.4/ lua54/ ""; do
    preprocesses "#include <${folder}lua.h>" '#if LUA_VERSION_NUM != 504' '#error' '#endif' && return
  done
  return 1
}

# Debian's names for what is missing, and plain ones for other distributions.
missing_packages=()
missing_things=()

# need PACKAGE DESCRIPTION TEST...: notes the package as missing unless the test passes.
need() {
  "${@:3}" && return
  missing_packages+=("$1")
  missing_things+=("$2")
}

# exclusively LOCK COMMAND...: scripts that start together take turns at it.
exclusively() {
  mkdir -p "$build"
  (
    flock 9
    "${@:2}"
  ) 9>"$build/$1.lock"
}

install_packages() {
  local apt=("$@" env DEBIAN_FRONTEND=noninteractive apt-get -qq -o DPkg::Lock::Timeout=120)
  "${apt[@]}" update || say "apt-get could not update its lists; trying with the old ones"
  "${apt[@]}" install -y --no-install-recommends "${missing_packages[@]}"
}

install_missing() {
  ((${#missing_packages[@]})) || return 0
  if ! has apt-get; then
    say "please install these with your package manager, and then try again:"
    printf '  %s\n' "${missing_things[@]}" >&2
    exit 1
  fi
  local as_root=()
  if ((EUID != 0)); then
    has sudo || fail "please run this as root, and then try again: apt-get install ${missing_packages[*]}"
    as_root=(sudo)
  fi
  say "installing with ${as_root[*]:+sudo }apt-get: ${missing_packages[*]}"
  exclusively apt install_packages "${as_root[@]}" </dev/null >&2 || fail "could not install ${missing_packages[*]}"
  missing_packages=()
  missing_things=()
}

install_build_tools() {
  need gcc "a C compiler" has "${CC:-cc}"
  need g++ "a C++ compiler, with the static libstdc++" has "${CXX:-c++}"
  need make "make" has make
  need cmake "CMake 3.18 or later" has cmake
  need liblua5.4-dev "Lua 5.4, with its headers" has_lua_headers
  need libreadline-dev "GNU Readline, with its headers" preprocesses '#include <readline/readline.h>'
  need libarchive13 "libarchive" has_library libarchive.so.13
  need libopenblas0 "OpenBLAS, for gpu.matmul" has_library libopenblas.so.0
  need binutils "GNU binutils" has addr2line
  need libdw-dev "elfutils' libdw, with its headers" preprocesses '#include <elfutils/libdw.h>'
  # The shell runs without busted, so that alone is no reason to ask for a password.
  if ((${#missing_packages[@]})) && [[ " ${missing_packages[*]} " != *" lua-busted "* ]]; then
    need lua-busted "busted for Lua 5.4, to run specs" has busted
  fi
  install_missing
}

has_pip() { python3 -m pip --version >/dev/null 2>&1; }

# pip_install FOLDER WHEEL...
pip_install() {
  PIP_ROOT_USER_ACTION=ignore PIP_USER=0 python3 -m pip install --quiet --no-deps --only-binary :all: \
    --target "$@"
}

# The toolkit appears by a rename, so an interrupted download leaves no half of one.
install_toolkit() {
  local folder=$data_home/cush/cuda draft library
  [[ -z $(find_toolkit) ]] || return 0
  say "found no complete CUDA toolkit of 12.8 or later"
  need python3-pip "Python 3 with pip, or else the CUDA toolkit" has_pip
  install_missing
  say "installing with pip into $folder (400 MB): ${CUDA_WHEELS[*]}"
  mkdir -p "$data_home/cush"
  draft=$(mktemp -d "$folder.XXXXXX")
  (
    trap 'rm -rf "$draft"' EXIT
    pip_install "$draft" "${CUDA_WHEELS[@]}" || fail "could not install the CUDA toolkit"
    cd "$draft/nvidia/cu13" || exit
    # cuRAND's library waits until a program needs it. Wheels hold no links, and CMake looks for these.
    rm -f lib/libcurand.so.* lib/libnvrtc*.alt.so.*
    for library in lib/*.so.*; do ln -sf "${library#lib/}" "${library%%.so.*}.so"; done
    ln -s lib lib64
    rm -rf "$folder"
    mv -T "$draft/nvidia/cu13" "$folder"
  )
}

has_library() { PATH=$PATH:/sbin:/usr/sbin ldconfig -p | grep -F "$1" >/dev/null; }

# cuBLAS and cuRAND's library go into the toolkit that these scripts installed. Another is its owner's
# to complete.
add_library_wheels() {
  local folder=$data_home/cush/cuda draft
  [[ $(find_toolkit) -ef $folder && ! -f $folder/lib/libcublas.so.13 ]] || return 0
  say "installing with pip into $folder (500 MB to download): ${LIBRARY_WHEELS[*]}"
  draft=$(mktemp -d "$folder.XXXXXX")
  (
    trap 'rm -rf "$draft"' EXIT
    pip_install "$draft" "${LIBRARY_WHEELS[@]}" || fail "could not install cuBLAS and cuRAND"
    mv "$draft"/nvidia/cu13/include/cublas*.h "$folder/include"
    mv "$draft"/nvidia/cu13/lib/lib{curand,cublasLt,cublas}.so.* "$folder/lib"
  )
}

install_libraries() {
  need libopenblas0 "OpenBLAS" has_library libopenblas.so.0
  install_missing
  exclusively toolkit add_library_wheels </dev/null >&2
}

# names_libraries ARGUMENT...: whether cush's arguments, or the sources among them, ask for those.
names_libraries() {
  local argument
  for argument; do
    [[ $argument == *-lcublas* || $argument == *-lcurand* ]] && return
    [[ $argument =~ \.(cu|cpp|cc|cxx|c)$ && -f $argument ]] || continue
    grep -qE 'include *[<"](cublas|curand\.h)' -- "$argument" && return
  done
  return 1
}

# cached NAME: prints a setting of the build folder, if it has been configured.
cached() { sed -n "s/^$1:[A-Z]*=//p" "$build/CMakeCache.txt" 2>/dev/null || true; }

find_toolkit() { cmake "-DCUDAToolkit_ROOT=$(cached CUDAToolkit_ROOT)" -P "$root/cmake/Toolkit.cmake"; }

# build_in FOLDER TARGET [CMAKE OPTIONS]: shows the build's output only if it fails.
build_in() {
  local folder=$1 log=$1/build.log
  mkdir -p "$folder"
  # CMake refuses a build folder that has been moved or copied.
  if ! grep -qsxF "CMAKE_HOME_DIRECTORY:INTERNAL=$root" "$folder/CMakeCache.txt"; then
    rm -rf "$folder/CMakeCache.txt" "$folder/CMakeFiles"
  fi
  {
    cmake -S "$root" -B "$folder" "${@:3}" && cmake --build "$folder" --target "$2" --parallel "$(nproc)"
  } >"$log" 2>&1 && return
  grep -vE '^(\[ *[0-9]+%\]|-- )' "$log" | tail -n 60 >&2
  say "the build failed; $log has its whole output"
  return 1
}

# The stamp names the sources and the toolkit, and dates from the start of the last good build.
is_built() {
  local source toolkit
  [[ -x $build/cush && -f $build/stamp ]] || return
  { read -r source && read -r toolkit; } <"$build/stamp" || return
  [[ $source == "$root" && -x $toolkit/bin/nvcc ]] || return
  [[ -z $(find "$root"/{CMakeLists.txt,cmake,kernels,lua,src} -cnewer "$build/stamp" -print -quit) ]]
}

install_dependencies() {
  install_build_tools
  exclusively toolkit install_toolkit
}

build_if_stale() {
  is_built && return
  install_dependencies
  printf '%s\n' "$root" "$(find_toolkit)" >"$build/stamp.new"
  say "building $build/cush"
  build_in "$build" all || exit
  mv "$build/stamp.new" "$build/stamp"
}

# Leaves an up-to-date $build/cush, or exits.
build_cush() {
  is_built && return
  exclusively build build_if_stale </dev/null >&2
}

# What nvcc made for the main build, which spares every other build its minutes.
cub_library() {
  local chosen
  chosen=$(cached CUSH_CUB_LIBRARY)
  echo "${chosen:-$build/libcush_cub.a}"
}

# build_variant FOLDER TARGET [CMAKE OPTIONS]: another build of the same sources, after build_cush.
build_variant() { build_in "$@" "-DCUDAToolkit_ROOT=$(find_toolkit)" "-DCUSH_CUB_LIBRARY=$(cub_library)"; }
