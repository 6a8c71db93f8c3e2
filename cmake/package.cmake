# Headers, and one export set behind the three package files.

include(CMakePackageConfigHelpers)

install(DIRECTORY include/ ${INFINI_GENERATED_DIR}/include/ DESTINATION include)
install(EXPORT InfiniStackTargets NAMESPACE InfiniStack:: DESTINATION lib/cmake/InfiniStack)

foreach(package InfiniRT InfiniOps InfiniCCL)
  string(TOLOWER ${package} library)
  set(prefix ${PROJECT_BINARY_DIR}/package/${package})
  configure_file(cmake/PackageConfig.cmake.in ${prefix}Config.cmake @ONLY)
  write_basic_package_version_file(${prefix}ConfigVersion.cmake COMPATIBILITY AnyNewerVersion)
  install(FILES ${prefix}Config.cmake ${prefix}ConfigVersion.cmake DESTINATION lib/cmake/${package})
endforeach()

# A wheel has the licence in its metadata.
if(NOT SKBUILD)
  install(FILES LICENSE DESTINATION share/doc/InfiniStack)
endif()
