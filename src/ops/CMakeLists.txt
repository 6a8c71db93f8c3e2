# Generated while configuring, since the schema decides which files there are.
file(GLOB_RECURSE generator_sources CONFIGURE_DEPENDS *.py)
set_property(DIRECTORY APPEND PROPERTY CMAKE_CONFIGURE_DEPENDS ${generator_sources})
execute_process(
  COMMAND ${Python_EXECUTABLE} -B ${CMAKE_CURRENT_SOURCE_DIR}/generate.py ${INFINI_GENERATED_DIR}
  COMMAND_ERROR_IS_FATAL ANY)

file(GLOB checks CONFIGURE_DEPENDS checks/*.cc)
file(GLOB compositions CONFIGURE_DEPENDS compositions/*.cc)
infini_add_library(infiniops
  aten_operators.cc dispatch.cc operands.cc overlap.cc packed.cc slots.cc
  ${checks} ${compositions}
  ${INFINI_GENERATED_DIR}/src/ops/primitive_schemas.cc
  ${INFINI_GENERATED_DIR}/src/ops/operators.cc ${INFINI_GENERATED_DIR}/src/ops/schemas.cc)
target_link_libraries(infiniops PUBLIC infinirt)

# Compiled into each backend that calls a vendor's library of kernels.
file(GLOB vendor_sources CONFIGURE_DEPENDS vendor/*.cc)
add_library(infini_ops_vendor INTERFACE)
target_sources(infini_ops_vendor INTERFACE ${vendor_sources})
