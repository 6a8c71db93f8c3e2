# The AscendC kernels, as a project of their own: CANN's CMake module changes global settings and
# works only with Makefiles. Build it with ../build.sh.
cmake_minimum_required(VERSION 3.22)
project(InfiniAscendKernels LANGUAGES C CXX)

if(NOT MAIN_SRC_DIR)
  message(FATAL_ERROR "MAIN_SRC_DIR must name the checkout. build.sh passes it.")
endif()
set(custom ${MAIN_SRC_DIR}/src/backends/ascend/custom)
include(${MAIN_SRC_DIR}/cmake/detect_soc.cmake)
include(${custom}/../detect.cmake)
include(${custom}/toolchain.cmake)

infini_find_cann()
if(NOT CANN_ROOT)
  list(JOIN CANN_SEARCHED ", " searched)
  message(FATAL_ERROR "CANN is not in ${searched}. Source its set_env.sh, or set ASCEND_HOME_PATH.")
endif()

infini_detect_soc(soc)
infini_ascendc_obstacle(${soc} obstacle)
if(obstacle)
  message(FATAL_ERROR "${obstacle}")
endif()

set(SOC_VERSION ${soc})
set(RUN_MODE npu)
# Nothing uses <<<>>>, so CANN need not compile the kernels for the host as well.
set(ASCEND_KERNEL_LAUNCH_ONLY ON)
set(CMAKE_BUILD_TYPE Release)
set(ASCEND_CANN_PACKAGE_PATH ${CANN_ROOT})
infini_find_ascendc(${CANN_ROOT} module)
include(${module})

file(GLOB kernel_sources ${custom}/kernels/*.cpp)
ascendc_library(no_workspace_kernel STATIC ${kernel_sources})
# With dumps on, a launcher may allocate 75 MB for them on every call.
ascendc_compile_definitions(no_workspace_kernel PRIVATE -DASCENDC_DUMP=0)
