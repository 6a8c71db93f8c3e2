# Finding a vendor's SDK. vendors/<vendor>.cmake calls infini_gpu_find_sdk, then sets:
#   flags, architectures    the compiler's own flags, and what they build for
#   runtime, blas, ccl      libraries, without "lib" and ".so"
#   ccl_header, ccl_name, ccl_option
# It may add to `definitions`, `includes` and `run_path`, and set `ccl_roots` and
# `ccl_may_be_apart` for collectives that are installed outside the SDK. `wheels` are folders to
# search after the SDK, and `<library>_soname` is a file that serves where there is no plain link.
include_guard()

set(INFINI_GPU_VENDORS NVIDIA ILUVATAR METAX MOORE HYGON)
set(INFINI_GPU_SOURCE_DIR ${CMAKE_CURRENT_LIST_DIR})

# Sets `root`, `compiler` and `includes`, or `sdk_absence` to the reason why not. The root is the
# first of VARIABLES that is set (in CMake, then in the environment), which is never passed over for
# another; else the first of DEFAULTS that has both COMPILER and HEADER.
function(infini_gpu_find_sdk)
  cmake_parse_arguments(PARSE_ARGV 0 sdk "" "NAME;COMPILER;HEADER" "VARIABLES;DEFAULTS")
  foreach(variable IN LISTS sdk_VARIABLES)
    list(APPEND in_cmake ${${variable}})
    list(APPEND in_environment $ENV{${variable}})
  endforeach()
  set(folders ${in_cmake} ${in_environment})
  if(folders)
    list(SUBLIST folders 0 1 folders)
  else()
    set(folders ${sdk_DEFAULTS})
  endif()
  list(GET sdk_VARIABLES 0 variable)
  foreach(folder IN LISTS folders)
    # conda's toolkit has only the second.
    file(GLOB targets ${folder}/targets/${CMAKE_SYSTEM_PROCESSOR}-* ${folder}/targets/sbsa-*)
    foreach(prefix ${folder} ${targets})
      if(EXISTS ${folder}/${sdk_COMPILER} AND EXISTS ${prefix}/include/${sdk_HEADER})
        # A later configuration, started by the build, may lack the environment.
        set(${variable} ${folder} CACHE PATH "The root of ${sdk_NAME}")
        set(root ${folder} PARENT_SCOPE)
        set(compiler ${folder}/${sdk_COMPILER} PARENT_SCOPE)
        set(includes ${prefix}/include PARENT_SCOPE)
        return()
      endif()
    endforeach()
  endforeach()
  list(JOIN folders ", " searched)
  string(CONCAT reason "WITH_${VENDOR} needs ${sdk_NAME}, but ${sdk_COMPILER} and "
    "include/${sdk_HEADER} are not in ${searched}. Set ${variable}, or pass WITH_${VENDOR}=OFF.")
  set(sdk_absence "${reason}" PARENT_SCOPE)
endfunction()

# Sets `architectures` from the option <VENDOR>_ARCH (CMake's or the environment's), else from the
# matches of PATTERN in what the command QUERY prints, else to DEFAULT.
function(infini_gpu_choose_architectures)
  cmake_parse_arguments(PARSE_ARGV 0 arg "" "PATTERN" "QUERY;DEFAULT")
  set(${VENDOR}_ARCH "$ENV{${VENDOR}_ARCH}" CACHE STRING "The architectures to build for")
  set(chosen ${${VENDOR}_ARCH})
  if(NOT chosen AND arg_QUERY)
    execute_process(COMMAND ${arg_QUERY} OUTPUT_VARIABLE answer ERROR_QUIET TIMEOUT 60)
    string(REGEX MATCHALL "${arg_PATTERN}" chosen "${answer}")
  endif()
  if(NOT chosen)
    set(chosen ${arg_DEFAULT})
  endif()
  string(REGEX REPLACE "[, ]+" ";" chosen "${chosen}")
  list(REMOVE_DUPLICATES chosen)
  set(architectures ${chosen} PARENT_SCOPE)
endfunction()

# Sets `result` to a library's path, or to a false value. The SDK's own comes first, after the other
# folders named.
function(infini_gpu_find_library result name)
  find_library(found_library NAMES ${name} ${${name}_soname} NAMES_PER_DIR
    HINTS ${ARGN} ${root} ${wheels} PATH_SUFFIXES lib64 lib NO_CACHE NO_CMAKE_PATH
    NO_CMAKE_ENVIRONMENT_PATH)
  set(${result} ${found_library} PARENT_SCOPE)
endfunction()

# Sets `ccl_library` and `ccl_include`, or `ccl_absence` to the reason why not.
function(infini_gpu_find_ccl)
  set(ccl_absence "" PARENT_SCOPE)
  # Two vendors may have unrelated libraries of one name, so the system's serve only one that says so.
  if(NOT ccl_may_be_apart)
    set(CMAKE_FIND_USE_CMAKE_SYSTEM_PATH OFF)
    set(CMAKE_FIND_USE_SYSTEM_ENVIRONMENT_PATH OFF)
  endif()
  infini_gpu_find_library(library ${ccl} ${ccl_roots})
  find_path(found_folder ${ccl_header} HINTS ${ccl_roots} ${root} ${wheels} PATH_SUFFIXES include
    NO_CACHE NO_CMAKE_PATH NO_CMAKE_ENVIRONMENT_PATH)
  if(library AND found_folder)
    set(ccl_library ${library} PARENT_SCOPE)
    set(ccl_include ${found_folder} PARENT_SCOPE)
  else()
    string(CONCAT reason "${ccl_option} needs ${ccl_header} and lib${ccl}.so, which were not found "
      "with ${root}. Install ${ccl_name}, or pass ${ccl_option}=OFF.")
    set(ccl_absence "${reason}" PARENT_SCOPE)
  endif()
endfunction()

# Sets all that vendors/<vendor>.cmake does, for `VENDOR`. Use it in a function.
macro(infini_gpu_read_vendor)
  string(TOLOWER ${VENDOR} vendor)
  set(definitions INFINI_GPU_${VENDOR})
  include(${INFINI_GPU_SOURCE_DIR}/vendors/${vendor}.cmake)
endmacro()
