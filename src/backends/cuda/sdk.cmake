# Finding a vendor's SDK. vendors/<vendor>.cmake calls infini_gpu_find_sdk, then sets:
#   flags, architectures    the compiler's own flags, and what they build for
#   runtime, blas, ccl      libraries, without "lib" and ".so"
#   ccl_header, ccl_name, ccl_option
# It may add to `definitions`, `includes` and `run_path`.
include_guard()

# Sets `root`, `compiler` and `includes`. The root is the first folder that has both COMPILER and
# HEADER, among: each of VARIABLES (CMake's, then the environment's), the compiler on the PATH,
# and DEFAULTS.
function(infini_gpu_find_sdk)
  cmake_parse_arguments(PARSE_ARGV 0 sdk "" "NAME;COMPILER;HEADER" "VARIABLES;DEFAULTS")
  set(folders)
  foreach(variable IN LISTS sdk_VARIABLES)
    list(APPEND folders ${${variable}} $ENV{${variable}})
  endforeach()
  cmake_path(GET sdk_COMPILER FILENAME program)
  find_program(on_path ${program} NO_CACHE)
  if(on_path MATCHES "^(.*)/${sdk_COMPILER}$")
    list(APPEND folders ${CMAKE_MATCH_1})
  endif()
  list(APPEND folders ${sdk_DEFAULTS})
  foreach(folder IN LISTS folders)
    if(EXISTS ${folder}/${sdk_COMPILER} AND EXISTS ${folder}/include/${sdk_HEADER})
      set(root ${folder} PARENT_SCOPE)
      set(compiler ${folder}/${sdk_COMPILER} PARENT_SCOPE)
      set(includes ${folder}/include PARENT_SCOPE)
      return()
    endif()
  endforeach()
  list(REMOVE_DUPLICATES folders)
  list(JOIN folders ", " searched)
  list(GET sdk_VARIABLES 0 variable)
  message(FATAL_ERROR "WITH_${VENDOR} needs ${sdk_NAME}, but ${sdk_COMPILER} and "
    "include/${sdk_HEADER} are not in ${searched}. Set ${variable}, or pass WITH_${VENDOR}=OFF.")
endfunction()

# Sets `architectures` from the option <VENDOR>_ARCH (CMake's or the environment's), else from the
# matches of PATTERN in what the command QUERY prints, else to DEFAULT.
function(infini_gpu_choose_architectures)
  cmake_parse_arguments(PARSE_ARGV 0 arg "" "PATTERN" "QUERY;DEFAULT")
  set(${VENDOR}_ARCH "" CACHE STRING "The ${VENDOR} architectures to build for")
  set(chosen ${${VENDOR}_ARCH})
  if(NOT chosen)
    set(chosen $ENV{${VENDOR}_ARCH})
  endif()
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

# The SDK's own comes first. `ccl_roots` are other places for its collectives.
function(infini_gpu_find_library result name)
  find_library(found_library ${name} HINTS ${ccl_roots} ${root} PATH_SUFFIXES lib64 lib NO_CACHE
    NO_CMAKE_PATH NO_CMAKE_ENVIRONMENT_PATH)
  if(NOT found_library)
    message(FATAL_ERROR "WITH_${VENDOR} needs lib${name}.so, which is not in ${root}/lib64, "
      "${root}/lib or the system's folders.")
  endif()
  set(${result} ${found_library} PARENT_SCOPE)
endfunction()

function(infini_gpu_find_ccl_header result)
  find_path(found_folder ${ccl_header} HINTS ${ccl_roots} ${root} PATH_SUFFIXES include NO_CACHE
    NO_CMAKE_PATH NO_CMAKE_ENVIRONMENT_PATH)
  if(NOT found_folder)
    message(FATAL_ERROR "${ccl_option} is on, but ${ccl_header} is not in ${root}/include or the "
      "system's folders. Install ${ccl_name}, or pass ${ccl_option}=OFF.")
  endif()
  set(${result} ${found_folder} PARENT_SCOPE)
endfunction()
