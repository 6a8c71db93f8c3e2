# Writes aclnn/*.h and one aclnnop/aclnn_<x>.h for each header of prototypes.txt into `include_dir`,
# and the list of all operators into `list_file`.
function(write_aclnn_headers include_dir list_file)
  set(here "${CMAKE_CURRENT_FUNCTION_LIST_DIR}")
  foreach(header acl_meta.h aclnn_base.h)
    configure_file("${here}/include/aclnn/${header}" "${include_dir}/aclnn/${header}" COPYONLY)
  endforeach()

  set_property(DIRECTORY APPEND PROPERTY CMAKE_CONFIGURE_DEPENDS "${here}/prototypes.txt")
  file(READ "${here}/prototypes.txt" text)
  string(REGEX REPLACE "#[^\n]*\n" "" text "${text}")
  string(REGEX REPLACE "\n +" " " text "${text}")
  set(letters T O S I L)
  set(types "const aclTensor*" "aclTensor*" "const aclScalar*" "const aclIntArray*"
            "const aclTensorList*")
  foreach(letter type IN ZIP_LISTS letters types)
    string(REGEX REPLACE "([( ])${letter} " "\\1${type} " text "${text}")
  endforeach()

  string(REGEX MATCHALL "[^\n]+" prototypes "${text}")
  foreach(prototype IN LISTS prototypes)
    string(REGEX MATCH "^([a-z0-9_]+) ([A-Za-z0-9]+)\\((.*)\\)" _ "${prototype}")
    list(APPEND headers ${CMAKE_MATCH_1})
    string(APPEND operators " \\\n  X(${CMAKE_MATCH_2})")
    string(APPEND declarations_${CMAKE_MATCH_1}
      "aclnnStatus aclnn${CMAKE_MATCH_2}GetWorkspaceSize(\n"
      "    ${CMAKE_MATCH_3}, uint64_t* size, aclOpExecutor** executor);\n"
      "aclnnStatus aclnn${CMAKE_MATCH_2}(\n"
      "    void* workspace, uint64_t size, aclOpExecutor* executor, aclrtStream stream);\n")
  endforeach()

  list(REMOVE_DUPLICATES headers)
  foreach(header IN LISTS headers)
    string(APPEND includes "#include \"aclnnop/aclnn_${header}.h\"\n")
    file(CONFIGURE OUTPUT "${include_dir}/aclnnop/aclnn_${header}.h" CONTENT "#pragma once
#include \"aclnn/aclnn_base.h\"
#pragma GCC visibility push(default)
extern \"C\" {
${declarations_${header}}}
#pragma GCC visibility pop
")
  endforeach()
  file(CONFIGURE OUTPUT "${list_file}" CONTENT
       "#pragma once\n${includes}#define ACLNN_OPERATORS(X)${operators}\n")
endfunction()
