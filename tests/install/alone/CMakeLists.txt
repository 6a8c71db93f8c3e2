# A folder sees only the package that it finds. examples/c does the same for InfiniCCL.
cmake_minimum_required(VERSION 3.22)
project(Alone LANGUAGES CXX)

# The packages must raise this to what their headers need.
set(CMAKE_CXX_STANDARD 11)

add_subdirectory(ops)
add_subdirectory(rt)
