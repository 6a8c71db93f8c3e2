# Our own AscendC kernels. build.sh compiles them apart, and their archive is imported.
option(BUILD_ASCEND_CUSTOM "Build the AscendC kernels of the Ascend backend" ON)
if(NOT BUILD_ASCEND_CUSTOM)
  return()
endif()

include(${PROJECT_SOURCE_DIR}/cmake/detect_soc.cmake)
include(toolchain.cmake)
infini_detect_soc(soc)
infini_ascendc_obstacle(${soc} obstacle)
if(obstacle)
  message(NOTICE "${obstacle} They are switched off, and CANN's own kernels run instead.")
  return()
endif()
infini_find_ascendc(${CANN_ROOT} module)
message(STATUS "AscendC kernels: ${soc}")

set(output ${PROJECT_BINARY_DIR}/build_ascend_custom)
set(archive ${output}/lib/libno_workspace_kernel.a)
set(definitions -DSOC_VERSION=${soc} -DASCEND_HOME_PATH=${CANN_ROOT}
  -DCMAKE_C_COMPILER=${CMAKE_C_COMPILER} -DCMAKE_CXX_COMPILER=${CMAKE_CXX_COMPILER})
if(CMAKE_TOOLCHAIN_FILE)
  list(APPEND definitions -DCMAKE_TOOLCHAIN_FILE=${CMAKE_TOOLCHAIN_FILE})
endif()
file(GLOB kernel_files CONFIGURE_DEPENDS kernels/*)
set(headers draw edit_logits fused_add_rms_norm group_rows rms_norm rotate_and_cache ungroup_rows
  unpack_weights)
list(TRANSFORM headers REPLACE ".+" "${output}/include/aclrtlaunch_infini_\\0.h")
add_custom_command(
  OUTPUT ${archive} ${headers}
  COMMAND bash ${CMAKE_CURRENT_SOURCE_DIR}/build.sh --output ${output} --cmake ${CMAKE_COMMAND}
    ${definitions}
  DEPENDS build.sh toolchain.cmake ${kernel_files} ${module}
  COMMENT "Building the AscendC kernels for ${soc}"
  VERBATIM)
add_custom_target(infini-ascend-kernels DEPENDS ${archive})
add_library(no_workspace_kernel STATIC IMPORTED GLOBAL)
set_target_properties(no_workspace_kernel PROPERTIES IMPORTED_LOCATION ${archive})

# The archive's launchers call into CANN, and each release lists other libraries for that. These
# are all that ascendc_library has named; the linker keeps those in use.
set(launcher_libraries "")
foreach(name acl_rt runtime tiling_api register platform error_manager profapi ge_common_base
    ascendalog unified_dlog mmpa ascend_dump c_sec)
  find_library(found_${name} ${name} PATHS ${CANN_ROOT}/lib64
    NO_DEFAULT_PATH NO_CMAKE_FIND_ROOT_PATH NO_CACHE)
  if(found_${name})
    list(APPEND launcher_libraries ${found_${name}})
  endif()
endforeach()

string(TOLOWER ${soc} compiled_soc)
add_dependencies(infini-backend-ascend infini-ascend-kernels)
target_sources(infini-backend-ascend PRIVATE
  cache.cc custom_kernels.cc experts.cc launch.cc norms.cc sample.cc weights.cc)
target_include_directories(infini-backend-ascend SYSTEM PRIVATE ${output}/include)
target_compile_definitions(infini-backend-ascend PRIVATE INFINI_ASCEND_CUSTOM="${compiled_soc}")
# Tests lower it, so that small calls are sampled in several chunks too.
if(INFINI_ASCEND_CHUNK_LOGITS)
  target_compile_definitions(infini-backend-ascend PRIVATE
    INFINI_ASCEND_CHUNK_LOGITS=${INFINI_ASCEND_CHUNK_LOGITS})
endif()
# Whole, because a constructor that nothing refers to registers the device code.
target_link_libraries(infini-backend-ascend PRIVATE
  -Wl,--whole-archive no_workspace_kernel -Wl,--no-whole-archive
  -Wl,--push-state,--as-needed ${launcher_libraries} ${CMAKE_DL_LIBS} -Wl,--pop-state)
# A library that this list lacks then fails the build, not the first use.
target_link_options(infini-backend-ascend PRIVATE LINKER:--no-undefined)
# See launch.cc.
target_link_options(infini-backend-ascend PRIVATE
  LINKER:--wrap=AllocAscendMemDevice,--wrap=FreeAscendMemDevice)
