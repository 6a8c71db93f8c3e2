cmake_minimum_required(VERSION 3.22)

file(STRINGS pyproject.toml version_line REGEX "^version = ")
string(REGEX MATCH "[0-9.]+" version "${version_line}")
project(InfiniStack VERSION ${version} LANGUAGES C CXX)

option(GENERATE_PYTHON_BINDINGS "Build the Python module" OFF)
option(INFINI_DEVELOPER "Configure the tests and benchmarks too" OFF)

include(cmake/compilers.cmake)
include(cmake/targets.cmake)
include(cmake/backends.cmake)

add_subdirectory(src/runtime)
add_subdirectory(src/ops)
add_subdirectory(src/ccl)
add_subdirectory(src/llm EXCLUDE_FROM_ALL)

infini_platform(CPU cpu)
infini_platform(NVIDIA cuda /dev/nvidia[0-9]*)
infini_platform(ILUVATAR cuda /dev/iluvatar[0-9]*)
infini_platform(METAX cuda /dev/mxcd)
infini_platform(MOORE cuda /dev/mtgpu.*)
infini_platform(HYGON cuda /dev/mkfd)
infini_platform(CAMBRICON cambricon /dev/cambricon_dev*)
infini_platform(ASCEND ascend /dev/davinci[0-9]*)
infini_extension(TORCH torch)
infini_extension(OMPI mpi)
infini_extension(MPICH mpi)
infini_extension(NCCL cuda)
infini_extension(MCCL cuda)
infini_add_chosen_backends()

if(GENERATE_PYTHON_BINDINGS)
  add_subdirectory(src/python)
endif()

if(INFINI_DEVELOPER)
  enable_testing()
  add_subdirectory(tests/cpp EXCLUDE_FROM_ALL)
  add_subdirectory(benchmarks EXCLUDE_FROM_ALL)
endif()

include(cmake/package.cmake)
