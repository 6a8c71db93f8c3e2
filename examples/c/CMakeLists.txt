cmake_minimum_required(VERSION 3.22)
project(AllReduce LANGUAGES C)

find_package(InfiniCCL REQUIRED)

add_executable(all_reduce all_reduce.c)
target_link_libraries(all_reduce PRIVATE InfiniCCL::infiniccl)
