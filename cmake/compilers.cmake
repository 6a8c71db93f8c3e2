# Refuses an old compiler here, rather than minutes later with a page of template errors.

function(_infini_require_compiler id name minimum)
  if(CMAKE_CXX_COMPILER_ID STREQUAL id AND CMAKE_CXX_COMPILER_VERSION VERSION_LESS minimum)
    message(FATAL_ERROR "Infini Stack needs ${name} ${minimum} or later, but ${CMAKE_CXX_COMPILER} "
      "is ${name} ${CMAKE_CXX_COMPILER_VERSION}. Name a newer compiler in the environment "
      "variables CC and CXX, and build in a new folder.")
  endif()
endfunction()

_infini_require_compiler(GNU GCC 11)
_infini_require_compiler(Clang Clang 14)

# Clang takes its standard library from the system's GCC, which may be much older than it is.
if(CMAKE_CXX_COMPILER_ID STREQUAL Clang)
  file(CONFIGURE OUTPUT ${PROJECT_BINARY_DIR}/library-probe/probe.cc CONTENT [[
#include <bit>
int main() { return std::bit_cast<int>(0.0F); }
]])
  try_compile(INFINI_LIBRARY_HAS_CXX20 ${PROJECT_BINARY_DIR}/library-probe
    ${PROJECT_BINARY_DIR}/library-probe/probe.cc CXX_STANDARD 20)
  if(NOT INFINI_LIBRARY_HAS_CXX20)
    message(FATAL_ERROR "Infini Stack needs the libstdc++ of GCC 11 or later, but the standard "
      "library that ${CMAKE_CXX_COMPILER} uses has no std::bit_cast. Install a newer GCC, or name "
      "one with CXXFLAGS=--gcc-toolchain=FOLDER.")
  endif()
endif()
