# tests/package builds the example against an installation. This target shows it to clang-tidy.
add_executable(cpp_example ${PROJECT_SOURCE_DIR}/examples/cpp/tensor_parallel.cc)
target_link_libraries(cpp_example PRIVATE infini_private infiniccl infiniops)

find_package(GTest CONFIG QUIET)
if(NOT GTest_FOUND AND EXISTS /usr/src/googletest/CMakeLists.txt)
  # Debian's sources, for a processor that no library is installed for.
  set(BUILD_GMOCK OFF)
  set(INSTALL_GTEST OFF)
  add_subdirectory(/usr/src/googletest googletest)
elseif(NOT GTest_FOUND)
  add_custom_target(cpp_tests)
  add_test(NAME "cpp (needs the Debian package libgtest-dev)"
    COMMAND sh -c [[test "$INFINI_REQUIRE_PACKAGES" = 1 && exit 1; exit 77]])
  set_tests_properties("cpp (needs the Debian package libgtest-dev)" PROPERTIES SKIP_RETURN_CODE 77)
  return()
endif()

file(GLOB sources CONFIGURE_DEPENDS *.cc)
# The backend does not export these.
set(collectives ${PROJECT_SOURCE_DIR}/src/backends/cpu/collectives)
add_executable(cpp_tests ${sources} ${collectives}/copies.cc ${collectives}/staging_copy.cc)
target_link_libraries(cpp_tests PRIVATE
  infini_private infinillm infiniccl infiniops infinirt infini-backend-cpu GTest::gtest_main)
# Optimising the tests would take longer than running them.
target_compile_options(cpp_tests PRIVATE -O0)
get_property(loadables GLOBAL PROPERTY INFINI_LOADABLES)
add_dependencies(cpp_tests ${loadables})

add_test(NAME cpp COMMAND cpp_tests --gtest_brief=1)
# Some of these hold ranks to a deadline.
set_tests_properties(cpp PROPERTIES TIMEOUT 300 RUN_SERIAL ON)

add_subdirectory(kernels)
add_dependencies(cpp_tests kernel_tests)

# The kernels and the reductions are compiled once for each instruction set.
list(FILTER loadables INCLUDE REGEX "^infini-cpu-")
list(TRANSFORM loadables REPLACE "^infini-cpu-" "" OUTPUT_VARIABLE isas)
foreach(isa IN LISTS isas)
  add_test(NAME kernels-${isa} COMMAND kernel_tests --gtest_brief=1)
  add_test(NAME reductions-${isa} COMMAND cpp_tests --gtest_brief=1 --gtest_filter=AllReduce.*)
  set_tests_properties(kernels-${isa} reductions-${isa} PROPERTIES
    TIMEOUT 300 ENVIRONMENT "INFINI_CPU_ISA=${isa};INFINI_EXPECTED_ISA=${isa}"
    SKIP_REGULAR_EXPRESSION "INFINI_CPU_ISA must be one that this processor has")
endforeach()

if(WITH_TORCH AND GENERATE_PYTHON_BINDINGS)
  add_subdirectory(aten_streams)
endif()
