# The WITH_* options, and the choice of backends from them and from the machine.

option(AUTO_DETECT_DEVICES "Build the backend of each accelerator on this machine" OFF)
option(AUTO_DETECT_BACKENDS "Build the optional backends whose libraries are found" OFF)
set(INFINI_DEVICE_ROOT "" CACHE PATH "Where auto-detection finds /dev")
mark_as_advanced(INFINI_DEVICE_ROOT)

if(DEFINED INFINI_RT_ROOT OR DEFINED INFINI_RT_SOURCE_DIR OR DEFINED ENV{INFINI_RT_ROOT})
  message(NOTICE "The runtime is built in: INFINI_RT_ROOT and INFINI_RT_SOURCE_DIR are not used.")
endif()

# WITH_<name> builds src/backends/<folder>. A backend that was asked for is never dropped quietly,
# and one that was turned off is never detected. A folder's detect.cmake finds its libraries.
macro(infini_extension name folder)
  set(WITH_${name} "" CACHE STRING "Build with ${name}: ON, OFF, or empty for auto-detection")
  set(detector ${PROJECT_SOURCE_DIR}/src/backends/${folder}/detect.cmake)
  if(AUTO_DETECT_BACKENDS AND "${WITH_${name}}" STREQUAL "" AND EXISTS ${detector})
    include(${detector})
    cmake_language(CALL infini_detect_${folder} ${name})
    if(found)
      message(STATUS "Detected ${name}")
      set(WITH_${name} ON)
    endif()
  endif()
  if(WITH_${name})
    list(APPEND INFINI_BACKEND_FOLDERS ${folder})
  endif()
endmacro()

# The same for a platform, which is also detected by its device files (the remaining arguments).
# The folder's options.cmake declares the extensions that only this platform has.
macro(infini_platform name folder)
  foreach(pattern ${ARGN})
    file(GLOB device_files "${INFINI_DEVICE_ROOT}${pattern}")
    if(AUTO_DETECT_DEVICES AND device_files AND "${WITH_${name}}" STREQUAL "")
      message(STATUS "Detected ${name}: ${device_files}")
      set(WITH_${name} ON)
    endif()
  endforeach()
  infini_extension(${name} ${folder})
  include(${PROJECT_SOURCE_DIR}/src/backends/${folder}/options.cmake OPTIONAL)
endmacro()

# The CPU is always in: it holds host tensors, and is what other devices are checked against.
macro(infini_add_chosen_backends)
  list(PREPEND INFINI_BACKEND_FOLDERS cpu)
  list(REMOVE_DUPLICATES INFINI_BACKEND_FOLDERS)
  message(STATUS "Backends: ${INFINI_BACKEND_FOLDERS}")
  foreach(folder IN LISTS INFINI_BACKEND_FOLDERS)
    add_subdirectory(src/backends/${folder})
  endforeach()
endmacro()

# Compiled into each backend whose runtime derives from `rt::vendor::VendorRuntime`.
add_library(infini_rt_vendor INTERFACE)
target_sources(infini_rt_vendor INTERFACE ${PROJECT_SOURCE_DIR}/src/runtime/vendor/runtime.cc)

# A loadable library that links a vendor's. It exports only its entry point, and holds no path to
# the vendor's folders: the process must use the same SDK as the vendor's PyTorch extension.
function(infini_add_vendor_loadable name)
  infini_add_loadable(${name} ${ARGN})
  target_link_options(infini-${name} PRIVATE
    LINKER:--version-script=${PROJECT_SOURCE_DIR}/src/backends/exports.map)
  set_target_properties(infini-${name} PROPERTIES BUILD_WITH_INSTALL_RPATH ON)
endfunction()

macro(infini_add_subfolders)
  file(GLOB parts CONFIGURE_DEPENDS */CMakeLists.txt)
  foreach(part IN LISTS parts)
    cmake_path(GET part PARENT_PATH folder)
    add_subdirectory(${folder})
  endforeach()
endmacro()
