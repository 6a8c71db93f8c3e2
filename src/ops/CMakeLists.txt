file(GLOB_RECURSE generator_sources CONFIGURE_DEPENDS *.py)
set(generated_sources
  ${INFINI_GENERATED_DIR}/src/ops/operators.cc ${INFINI_GENERATED_DIR}/src/ops/schemas.cc)
add_custom_command(
  OUTPUT ${INFINI_GENERATED_DIR}/stamp
  BYPRODUCTS ${generated_sources} ${INFINI_GENERATED_DIR}/include/infini/ops/operators.h
    ${INFINI_GENERATED_DIR}/src/ops/args.h ${INFINI_GENERATED_DIR}/src/ops/checks.h
  COMMAND Python::Interpreter -B ${CMAKE_CURRENT_SOURCE_DIR}/generate.py ${INFINI_GENERATED_DIR}
  COMMAND ${CMAKE_COMMAND} -E touch ${INFINI_GENERATED_DIR}/stamp
  DEPENDS ${generator_sources}
  COMMENT "Generating the operators from their schema"
  VERBATIM)
add_custom_target(infini_generated DEPENDS ${INFINI_GENERATED_DIR}/stamp)

file(GLOB checks CONFIGURE_DEPENDS checks/*.cc)
infini_add_library(infiniops dispatch.cc operands.cc overlap.cc slots.cc ${checks}
  ${generated_sources})
add_dependencies(infiniops infini_generated)
target_link_libraries(infiniops PUBLIC infinirt)
