find_package(InfiniRT 0.1 REQUIRED)
add_executable(rt_program main.cc)
set_target_properties(rt_program PROPERTIES OUTPUT_NAME program)
target_link_libraries(rt_program PRIVATE InfiniRT::infinirt)
