# Stops the configuration unless the torch_npu that `infini_find_aten_adapter` has just found takes
# external streams. Only compiling tells: some version numbers label builds with and without them.
function(infini_require_npu_external_streams)
  list(GET adapter_libraries 0 library)
  file(TIMESTAMP ${library} modified)
  set(installation "${library} ${modified} ${torch_folder} ${torch_version}")
  if(INFINI_TORCH_NPU_CHECKED STREQUAL installation)
    return()
  endif()

  set(folder ${CMAKE_CURRENT_BINARY_DIR}/torch_npu_probe)
  file(WRITE ${folder}/probe.cc "#include <torch_npu/csrc/core/npu/NPUStream.h>\n"
    "auto Probe(aclrtStream stream) { return c10_npu::getStreamFromExternal(stream, 0); }\n")
  set(CMAKE_TRY_COMPILE_TARGET_TYPE STATIC_LIBRARY)
  try_compile(INFINI_TORCH_NPU_COMPILES ${folder} ${folder}/probe.cc OUTPUT_VARIABLE output
    CMAKE_FLAGS "-DINCLUDE_DIRECTORIES=${adapter_includes};${torch_folder}/include")
  if(INFINI_TORCH_NPU_COMPILES)
    set(INFINI_TORCH_NPU_CHECKED "${installation}" CACHE INTERNAL "")
  elseif(output MATCHES "probe\\.cc:2:[^\n]*getStreamFromExternal")
    message(FATAL_ERROR "The ATen slot on Ascend needs c10_npu::getStreamFromExternal, which the "
      "torch_npu of ${library} lacks. Install the one for your PyTorch ${torch_version}: torch-npu "
      "2.7.1.post8, 2.9.0.post6, 2.10.0.post4, or a later release. Or set WITH_TORCH=OFF.")
  else()
    string(REGEX MATCH "[^\n]*error[^\n]*" error "${output}")
    message(FATAL_ERROR "The headers of the torch_npu of ${library} do not compile with PyTorch "
      "${torch_version}. Install versions that match, or set WITH_TORCH=OFF.\n  ${error}")
  endif()
endfunction()
