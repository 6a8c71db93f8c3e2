cmake_minimum_required(VERSION 3.22)
project(TensorParallel LANGUAGES CXX)

find_package(InfiniRT REQUIRED)
find_package(InfiniOps REQUIRED)
find_package(InfiniCCL REQUIRED)
find_package(Threads REQUIRED)

add_executable(tensor_parallel tensor_parallel.cc)
target_link_libraries(tensor_parallel PRIVATE
  InfiniRT::infinirt InfiniOps::infiniops InfiniCCL::infiniccl Threads::Threads)

add_executable(device_all_reduce device_all_reduce.cc)
target_link_libraries(device_all_reduce PRIVATE InfiniRT::infinirt InfiniCCL::infiniccl)
