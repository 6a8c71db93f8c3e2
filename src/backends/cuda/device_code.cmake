# Device files are compiled by a command of our own: CMake's languages do not know these compilers,
# and have room for only one of them in a build.

set(INFINI_GPU_FLAGS "" CACHE STRING "More flags for the compiler of GPU kernels")

# Sets `result` to the objects of the remaining arguments.
function(infini_gpu_compile result)
  # A custom command inherits nothing from a target.
  set(folders
    ${PROJECT_SOURCE_DIR}/include ${INFINI_GENERATED_DIR}/include
    ${PROJECT_SOURCE_DIR}/src ${INFINI_GENERATED_DIR}/src)
  list(TRANSFORM folders PREPEND -I)
  list(APPEND definitions INFINI_GPU_DEVICE_FILE)
  list(TRANSFORM definitions PREPEND -D)
  separate_arguments(user_flags UNIX_COMMAND "${INFINI_GPU_FLAGS}")

  set(objects)
  file(MAKE_DIRECTORY ${CMAKE_CURRENT_BINARY_DIR}/${vendor})
  foreach(source IN LISTS ARGN)
    cmake_path(GET source FILENAME name)
    set(object ${CMAKE_CURRENT_BINARY_DIR}/${vendor}/${name}.o)
    add_custom_command(OUTPUT ${object}
      COMMAND ${CMAKE_CUDA_COMPILER_LAUNCHER} ${compiler} ${flags} -std=c++17 -O3 ${definitions}
        ${folders} ${user_flags} -MD -MF ${object}.d -c ${source} -o ${object}
      DEPENDS ${source}
      DEPFILE ${object}.d
      COMMENT "Building ${vendor} kernels ${name}"
      VERBATIM)
    list(APPEND objects ${object})
  endforeach()
  set(${result} ${objects} PARENT_SCOPE)
endfunction()
