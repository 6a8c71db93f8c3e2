target_sources(infini-backend-cambricon PRIVATE
  arithmetic.cc conversions.cc descriptors.cc elementwise.cc handles.cc movement.cc operators.cc
  products.cc rows.cc steps.cc)
target_link_libraries(infini-backend-cambricon PRIVATE infini_ops_vendor)
infini_link_neuware(infini-backend-cambricon cnnl)

# torch_mlu calls the first form, so the second is only for a release that has dropped it.
file(STRINGS "${NEUWARE_ROOT}/include/cnnl.h" forms REGEX "cnnlGetIndexCopyWorkspaceSize(_v2)? *\\(")
if(forms AND NOT forms MATCHES "Size *\\(")
  message(STATUS "CNNL has only cnnlGetIndexCopyWorkspaceSize_v2")
  target_compile_definitions(infini-backend-cambricon PRIVATE INFINI_CNNL_INDEX_COPY_V2)
endif()
