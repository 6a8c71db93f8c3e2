# The stream adapters, unchanged, on devices that are not there. CUDA's is built against the
# installed PyTorch and toolkit, and the others against the stand-in headers in include/.
infini_detect_torch(TORCH)
set(stand_in ${CMAKE_CURRENT_BINARY_DIR}/stand-in)
# The stand-ins are inline, so a vendor's library is a linker script that names nothing new.
foreach(library c10_hip musa_python torch_mlu)
  file(CONFIGURE OUTPUT ${stand_in}/lib/lib${library}.so CONTENT "INPUT(-lc10)\n")
endforeach()

add_library(current_streams MODULE current_streams.cc)
target_link_libraries(current_streams PRIVATE infini_private infinirt infini_torch)
add_dependencies(cpp_tests current_streams)

foreach(platform nvidia hygon moore cambricon)
  infini_find_aten_adapter(${platform} ${CMAKE_CURRENT_SOURCE_DIR} ${stand_in})
  if(platform STREQUAL nvidia AND adapter_lacks)
    add_test(NAME "aten-streams-nvidia (needs a CUDA build of PyTorch, and the toolkit)"
      COMMAND sh -c "exit 77")
    set_tests_properties("aten-streams-nvidia (needs a CUDA build of PyTorch, and the toolkit)"
      PROPERTIES SKIP_RETURN_CODE 77)
    continue()
  endif()
  add_library(adapter_${platform} MODULE ${adapter_source})
  set_target_properties(adapter_${platform} PROPERTIES OUTPUT_NAME infini-torch-${platform})
  target_link_libraries(adapter_${platform} PRIVATE infini_private infinirt)
  infini_use_aten_adapter(adapter_${platform})
  add_dependencies(cpp_tests adapter_${platform})
  list(APPEND adapters $<TARGET_FILE:adapter_${platform}>)
endforeach()

add_test(NAME aten-streams COMMAND ${Python_EXECUTABLE} ${CMAKE_CURRENT_SOURCE_DIR}/check.py
  $<TARGET_FILE:current_streams> ${adapters})
set_tests_properties(aten-streams PROPERTIES TIMEOUT 300)
