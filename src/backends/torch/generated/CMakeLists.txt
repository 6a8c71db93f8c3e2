set(INFINI_OPS_TORCH_OPS "" CACHE STRING "The ATen operators to offer, split by , or ; (empty: all)")

# Generated while configuring, so that an unknown name is reported at once.
set(declarations ${torch_folder}/include/ATen/RegistrationDeclarations.h)
file(GLOB_RECURSE generator_sources CONFIGURE_DEPENDS *.py)
set_property(DIRECTORY APPEND PROPERTY CMAKE_CONFIGURE_DEPENDS ${generator_sources} ${declarations})
set(folder ${CMAKE_CURRENT_BINARY_DIR})
string(REPLACE ";" "," names "${INFINI_OPS_TORCH_OPS}")
execute_process(
  COMMAND ${CMAKE_COMMAND} -E env PYTHONPATH=${PROJECT_SOURCE_DIR}/src/ops ${Python_EXECUTABLE} -B
          ${CMAKE_CURRENT_SOURCE_DIR}/generate_aten.py ${torch_folder} ${folder} "--only=${names}"
  RESULT_VARIABLE failed ERROR_VARIABLE reason)
if(failed)
  message(FATAL_ERROR "${reason}")
endif()

target_sources(infini-backend-torch PRIVATE ${folder}/table.cc)
target_sources(infini-torch-kernels PRIVATE boxed_call.cc boxing.cc preconditions.cc)
target_include_directories(infiniops INTERFACE $<BUILD_INTERFACE:${folder}/include>)
install(DIRECTORY ${folder}/include/ DESTINATION include)
if(GENERATE_PYTHON_BINDINGS)
  install(FILES ${folder}/_aten_ops.pyi DESTINATION .)
  set_property(GLOBAL PROPERTY INFINI_ATEN_STUB ${folder}/_aten_ops.pyi)
endif()
