# For a project that lays out a vendor's SDK in `root`: its headers go to include/, and its
# libraries, one from each subfolder, to lib64/.
set(STANDIN_OPTIMIZATION -O1 CACHE STRING "-O0 builds faster, for runs that compute little")

macro(standin_lay_out_sdk root)
  set(CMAKE_CXX_STANDARD 20)
  set(CMAKE_CXX_EXTENSIONS OFF)
  set(CMAKE_CXX_SCAN_FOR_MODULES OFF)
  set(CMAKE_EXPORT_COMPILE_COMMANDS ON)
  set(CMAKE_LIBRARY_OUTPUT_DIRECTORY ${root}/lib64)
  # As with the vendors' own, the libraries are found only through LD_LIBRARY_PATH.
  set(CMAKE_SKIP_RPATH ON)
  add_compile_options(${STANDIN_OPTIMIZATION} -Wall -Wextra)
  include_directories(SYSTEM ${root}/include)

  add_subdirectory(../core core)
  file(GLOB parts CONFIGURE_DEPENDS */CMakeLists.txt)
  foreach(part IN LISTS parts)
    cmake_path(GET part PARENT_PATH folder)
    add_subdirectory(${folder})
  endforeach()
endmacro()
