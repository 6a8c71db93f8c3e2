find_package(InfiniOps 0.1 REQUIRED)
add_executable(ops_program main.cc)
set_target_properties(ops_program PROPERTIES OUTPUT_NAME program)
target_link_libraries(ops_program PRIVATE InfiniOps::infiniops)
