#!/usr/bin/env bash
# Builds the AscendC kernels into OUTPUT/lib/libno_workspace_kernel.a, with their launchers'
# headers in OUTPUT/include.
set -euo pipefail

usage() {
  cat <<END
usage: build.sh [--output FOLDER] [--cmake PROGRAM] [-DNAME=VALUE]...
  --output FOLDER            default: build/build_ascend_custom in the checkout
  -DSOC_VERSION=NAME         default: the chip in this machine
  -DASCEND_HOME_PATH=FOLDER  default: the installed CANN
END
}

checkout=$(cd -P "$(dirname "$(readlink -f "${BASH_SOURCE[0]}")")/../../../.." && pwd)
output=$checkout/build/build_ascend_custom
cmake=cmake
definitions=()
while (($#)); do
  case $1 in
    --output) output=${2:?--output needs a folder} && shift ;;
    --cmake) cmake=${2:?--cmake needs a program} && shift ;;
    -D?*) definitions+=("$1") ;;
    -h | --help) usage && exit ;;
    *) echo "build.sh: unknown argument '$1'" >&2 && usage >&2 && exit 2 ;;
  esac
  shift
done

# CANN's scripts miss objects whose source lies under a hidden folder, and split paths at spaces.
# So the checkout is reached through a link in a plainly named folder. Building there afresh also
# means that no stale object is ever packed.
parent=${TMPDIR:-/tmp}
if [[ $parent != /* || $parent == */.* || $parent == *[[:space:]]* ]]; then
  parent=/tmp
fi
scratch=$(mktemp -d "$parent/infini-ascendc-XXXXXX")
trap 'rm -rf "$scratch"' EXIT
ln -s "$checkout" "$scratch/source"

# They also read files that only the Makefile generator writes.
unset CMAKE_GENERATOR MAKEFLAGS MAKELEVEL
"$cmake" -G "Unix Makefiles" -S "$scratch/source/src/backends/ascend/custom/kernels" \
  -B "$scratch/build" "-DMAIN_SRC_DIR=$scratch/source" \
  ${definitions[@]+"${definitions[@]}"}
"$cmake" --build "$scratch/build" --parallel "${CMAKE_BUILD_PARALLEL_LEVEL:-$(nproc)}"

mkdir -p "$output/include" "$output/lib"
cp "$scratch"/build/include/no_workspace_kernel/*.h "$output/include/"
cp "$scratch/build/lib/libno_workspace_kernel.a" "$output/lib/"
echo "Built $output/lib/libno_workspace_kernel.a"
