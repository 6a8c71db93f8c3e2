# One library for each vendor that is on, from the same sources. vendors/<vendor>.cmake describes
# the SDK with the functions of sdk.cmake.
include(sdk.cmake)
include(device_code.cmake)

file(GLOB host_sources CONFIGURE_DEPENDS *.cc kernels/*.cc)
file(GLOB device_sources CONFIGURE_DEPENDS kernels/*.cu)
file(GLOB transport_sources CONFIGURE_DEPENDS collectives/*.cc)

# Gives a library the vendor's headers and runtime, and the other libraries named.
function(_infini_gpu_link target)
  target_compile_definitions(${target} PRIVATE ${definitions})
  target_include_directories(${target} SYSTEM PRIVATE ${includes})
  target_link_options(${target} PRIVATE LINKER:--no-undefined
    LINKER:--version-script=${CMAKE_CURRENT_SOURCE_DIR}/../exports.map)
  foreach(name IN LISTS runtime ARGN)
    infini_gpu_find_library(library ${name})
    target_link_libraries(${target} PRIVATE ${library})
    cmake_path(GET library PARENT_PATH folder)
    list(APPEND run_path ${folder})
  endforeach()
  list(REMOVE_DUPLICATES run_path)
  set_property(TARGET ${target} APPEND PROPERTY INSTALL_RPATH ${run_path})
  add_dependencies(gpu_libraries ${target})
endfunction()

function(_infini_add_gpu VENDOR)
  string(TOLOWER ${VENDOR} vendor)
  set(definitions INFINI_GPU_${VENDOR})
  include(vendors/${vendor}.cmake)
  list(JOIN architectures " " architectures_text)
  message(STATUS "${vendor}: ${compiler}, for ${architectures_text}")

  infini_gpu_compile(objects ${device_sources})
  infini_add_loadable(backend-${vendor} ${host_sources} ${objects})
  target_compile_definitions(infini-backend-${vendor} PRIVATE
    INFINI_GPU_ARCHITECTURES="${architectures_text}"
    INFINI_GPU_CCL="${ccl_name}" INFINI_GPU_CCL_OPTION="${ccl_option}")
  _infini_gpu_link(infini-backend-${vendor} ${blas})

  # A library of its own, so that the runtime and the operators load without the vendor's.
  if(${ccl_option} AND transport_sources)
    infini_gpu_find_ccl_header(ccl_include)
    list(APPEND includes ${ccl_include})
    infini_add_loadable(${vendor}-ccl ${transport_sources} error.cc)
    target_link_libraries(infini-${vendor}-ccl PRIVATE infini_ccl_vendor)
    _infini_gpu_link(infini-${vendor}-ccl ${ccl})
  endif()
endfunction()

if(WITH_NCCL AND NOT (WITH_NVIDIA OR WITH_ILUVATAR OR WITH_HYGON))
  message(FATAL_ERROR "WITH_NCCL is on, which needs WITH_NVIDIA, WITH_ILUVATAR or WITH_HYGON.")
endif()
if(WITH_MCCL AND NOT (WITH_METAX OR WITH_MOORE))
  message(FATAL_ERROR "WITH_MCCL is on, which needs WITH_METAX or WITH_MOORE.")
endif()

add_custom_target(gpu_libraries)
foreach(VENDOR NVIDIA ILUVATAR METAX MOORE HYGON)
  if(WITH_${VENDOR})
    _infini_add_gpu(${VENDOR})
  endif()
endforeach()
