# Lays out stand-ins for five GPU SDKs in sdk/<vendor>, over one emulator in lib/.
cmake_minimum_required(VERSION 3.22)
project(GpuStandin LANGUAGES CXX)

set(CMAKE_CXX_STANDARD 20)
set(CMAKE_CXX_SCAN_FOR_MODULES OFF)
set(CMAKE_EXPORT_COMPILE_COMMANDS ON)
set(CMAKE_LIBRARY_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR}/lib)
add_compile_options(-O1 -Wall -Wextra)

add_subdirectory(../core core EXCLUDE_FROM_ALL)

file(GLOB emulator CONFIGURE_DEPENDS emulator/*.cc)
file(GLOB runtime CONFIGURE_DEPENDS runtime/*.cc)
add_library(standin_gpu SHARED ${emulator} ${runtime})
target_include_directories(standin_gpu PUBLIC include PRIVATE .)
target_link_libraries(standin_gpu PUBLIC standin_core PRIVATE ${CMAKE_DL_LIBS})
target_link_options(standin_gpu PRIVATE LINKER:-Bsymbolic-functions)
set_source_files_properties(${emulator} PROPERTIES COMPILE_OPTIONS "-O3;-fno-semantic-interposition")
set_source_files_properties(${runtime} PROPERTIES COMPILE_OPTIONS -O0)

include(sdk/vendors.cmake)
foreach(vendor IN LISTS GPU_VENDORS)
  add_custom_target(${vendor}_sdk)
endforeach()

file(GLOB parts CONFIGURE_DEPENDS */CMakeLists.txt)
foreach(part IN LISTS parts)
  cmake_path(GET part PARENT_PATH folder)
  add_subdirectory(${folder})
endforeach()
