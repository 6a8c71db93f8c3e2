# A stand-in for CANN's module. It compiles kernels with the host's compiler over the stand-in
# "kernel_operator.h", leaves its results where CANN does, and shares CANN's two path faults: see
# repack.py. It keeps them even under ASCEND_KERNEL_LAUNCH_ONLY, which lets CANN skip that step.

set(known_chips
  ascend910b1 ascend910b2 ascend910b2c ascend910b3 ascend910b4 ascend910b4-1 ascend910_9362
  ascend910_9372 ascend910_9381 ascend910_9382 ascend910_9391 ascend910_9392)
string(TOLOWER "${SOC_VERSION}" ascendc_soc)
if(NOT ascendc_soc IN_LIST known_chips)
  message(FATAL_ERROR "SOC_VERSION '${SOC_VERSION}' is not one of ${known_chips}")
endif()
if(NOT EXISTS "${ASCEND_CANN_PACKAGE_PATH}" OR NOT CMAKE_BUILD_TYPE)
  message(FATAL_ERROR "Set ASCEND_CANN_PACKAGE_PATH and CMAKE_BUILD_TYPE first.")
endif()
set(ASCEND_PYTHON_EXECUTABLE python3 CACHE STRING "The Python that runs the scripts")
set(CMAKE_SKIP_RPATH TRUE)

function(ascendc_library target kind)
  if(NOT kind STREQUAL "STATIC")
    message(FATAL_ERROR "The stand-in builds only STATIC libraries.")
  endif()
  set(here ${CMAKE_CURRENT_FUNCTION_LIST_DIR})
  set(api ${here}/../tikcfw)
  set(stub ${CMAKE_BINARY_DIR}/auto_gen/${target}/host_stub.cpp)
  set(host_dir ${CMAKE_CURRENT_BINARY_DIR}/${target}_host_dir)

  foreach(source IN LISTS ARGN)
    get_filename_component(source ${source} ABSOLUTE)
    set(object ${host_dir}/objects${source}.o)
    get_filename_component(folder ${object} DIRECTORY)
    add_custom_command(OUTPUT ${object} DEPENDS ${source}
      COMMAND ${CMAKE_COMMAND} -E make_directory ${folder}
      COMMAND ${CMAKE_CXX_COMPILER} -std=c++17 -fPIC -Wall -Wextra -Werror -I${api}
        $<TARGET_PROPERTY:${target},KERNEL_DEFINITIONS> -c ${source} -o ${object}
      COMMAND_EXPAND_LISTS VERBATIM)
    list(APPEND sources ${source})
    list(APPEND objects ${object})
  endforeach()
  add_custom_target(${target}_host DEPENDS ${objects})

  add_custom_command(OUTPUT ${stub} DEPENDS ${sources}
    COMMAND ${ASCEND_PYTHON_EXECUTABLE} ${here}/write_launchers.py ${ascendc_soc} ${stub}
      ${CMAKE_BINARY_DIR}/include/${target} ${sources}
    VERBATIM)
  add_library(${target} STATIC ${stub} ${here}/launch_memory.cpp)
  add_dependencies(${target} ${target}_host)
  target_include_directories(${target} PRIVATE ${api})
  set_target_properties(${target} PROPERTIES
    POSITION_INDEPENDENT_CODE ON ARCHIVE_OUTPUT_DIRECTORY ${CMAKE_BINARY_DIR}/lib)
  add_custom_command(TARGET ${target} POST_BUILD
    COMMAND rm -f $<TARGET_FILE:${target}>
    COMMAND ${ASCEND_PYTHON_EXECUTABLE} ${here}/repack.py ${target} ${host_dir}
    VERBATIM)
endfunction()

function(ascendc_compile_definitions target scope)
  set_property(TARGET ${target} APPEND PROPERTY KERNEL_DEFINITIONS ${ARGN})
endfunction()
