execute_process(COMMAND ${Python_EXECUTABLE} -m nanobind --cmake_dir
  OUTPUT_VARIABLE nanobind_ROOT OUTPUT_STRIP_TRAILING_WHITESPACE COMMAND_ERROR_IS_FATAL ANY)
find_package(nanobind CONFIG REQUIRED)

file(GLOB sources CONFIGURE_DEPENDS *.cc)
nanobind_add_module(_core NOMINSIZE NB_SUPPRESS_WARNINGS ${sources})
target_link_libraries(_core PRIVATE infini_private infinillm infiniops infiniccl ${CMAKE_DL_LIBS})
set_target_properties(_core PROPERTIES INSTALL_RPATH $ORIGIN/lib)
install(TARGETS _core LIBRARY DESTINATION .)
install(DIRECTORY ${INFINI_GENERATED_DIR}/python/ DESTINATION .)

# An editable install leaves the package in the source tree, and type checkers look only there.
if(SKBUILD_STATE STREQUAL "editable")
  set(package ${PROJECT_SOURCE_DIR}/python/infini)
  get_property(aten_stub GLOBAL PROPERTY INFINI_ATEN_STUB)
  if(NOT aten_stub)
    file(REMOVE ${package}/_aten_ops.pyi)
  endif()
  file(COPY ${INFINI_GENERATED_DIR}/python/ops.pyi ${aten_stub} DESTINATION ${package})
endif()

add_subdirectory(limits)
