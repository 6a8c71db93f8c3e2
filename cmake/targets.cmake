# How every library is compiled, named and placed. The build tree has the installed layout, so
# backends are found the same way in both.

if(NOT CMAKE_BUILD_TYPE)
  set(CMAKE_BUILD_TYPE Release CACHE STRING "" FORCE)
endif()

set(CMAKE_CXX_STANDARD 20)
set(CMAKE_CXX_STANDARD_REQUIRED ON)
set(CMAKE_CXX_EXTENSIONS OFF)
set(CMAKE_CXX_SCAN_FOR_MODULES OFF)
set(CMAKE_CXX_VISIBILITY_PRESET hidden)
set(CMAKE_VISIBILITY_INLINES_HIDDEN ON)
set(CMAKE_POSITION_INDEPENDENT_CODE ON)
set(CMAKE_EXPORT_COMPILE_COMMANDS ON)

set(INFINI_GENERATED_DIR ${PROJECT_BINARY_DIR}/generated)

find_package(Threads REQUIRED)
if(GENERATE_PYTHON_BINDINGS)
  find_package(Python 3.10 REQUIRED COMPONENTS Interpreter Development.Module)
else()
  find_package(Python 3.10 REQUIRED COMPONENTS Interpreter)
endif()

# The private headers and the warnings, for everything built in this tree.
add_library(infini_private INTERFACE)
target_include_directories(infini_private INTERFACE
  ${PROJECT_SOURCE_DIR}/src ${INFINI_GENERATED_DIR}/src)
target_compile_definitions(infini_private INTERFACE INFINI_VERSION="${PROJECT_VERSION}")
target_compile_options(infini_private INTERFACE -Wall -Wextra -fno-plt)
target_link_libraries(infini_private INTERFACE Threads::Threads)

function(_infini_install_shared target folder rpath)
  target_link_libraries(${target} PRIVATE infini_private)
  set_target_properties(${target} PROPERTIES
    LIBRARY_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR}/${folder} INSTALL_RPATH "${rpath}")
  install(TARGETS ${target} ${ARGN} LIBRARY DESTINATION ${folder} NAMELINK_SKIP)
endfunction()

# A public library. Its SONAME is our own, so a binary built against another implementation never
# loads it. A linker script answers to the usual name, since a wheel cannot hold a symlink.
function(infini_add_library name)
  add_library(${name} SHARED ${ARGN})
  set_target_properties(${name} PROPERTIES OUTPUT_NAME ${name}-stack SOVERSION 1)
  set(exports ${PROJECT_SOURCE_DIR}/src/exports.map)
  # Never unloaded, since backends and their threads call back into it.
  target_link_options(${name} PRIVATE LINKER:--version-script=${exports} LINKER:-z,nodelete)
  set_target_properties(${name} PROPERTIES LINK_DEPENDS ${exports})
  target_compile_features(${name} INTERFACE cxx_std_17)
  target_include_directories(${name} PUBLIC
    $<BUILD_INTERFACE:${PROJECT_SOURCE_DIR}/include>
    $<BUILD_INTERFACE:${INFINI_GENERATED_DIR}/include>
    $<INSTALL_INTERFACE:include>)
  _infini_install_shared(${name} lib $ORIGIN EXPORT InfiniStackTargets)
  file(CONFIGURE OUTPUT ${PROJECT_BINARY_DIR}/lib/lib${name}.so
    CONTENT "INPUT(lib${name}-stack.so.1)\n")
  install(FILES ${PROJECT_BINARY_DIR}/lib/lib${name}.so DESTINATION lib)
endfunction()

# A library that the runtime loads on first use: libinfini-<name>.so. The runtime lists those
# whose name starts with "backend-".
function(infini_add_loadable name)
  add_library(infini-${name} SHARED ${ARGN})
  target_link_libraries(infini-${name} PRIVATE infinirt)
  _infini_install_shared(infini-${name} lib/infini "$ORIGIN;$ORIGIN/..")
  set_property(GLOBAL APPEND PROPERTY INFINI_LOADABLES infini-${name})
endfunction()
