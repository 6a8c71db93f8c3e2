target_sources(infini-backend-ascend PRIVATE
  attention.cc cache.cc causal_mask.cc descriptors.cc elementwise.cc fused_attention.cc movement.cc
  operators.cc products.cc rows.cc steps.cc upload.cc)
target_link_libraries(infini-backend-ascend PRIVATE infini_ops_vendor)

# The one library is due to go, and must not be mixed with those that replace it.
set(libraries opapi_math opapi_nn opapi_transformer)
foreach(name IN LISTS libraries)
  if(NOT EXISTS ${CANN_ROOT}/lib64/lib${name}.so)
    set(libraries opapi)
  endif()
endforeach()
infini_link_cann(nnopbase ${libraries})

set(headers ${CANN_ROOT}/include/aclnnop)
# V4 has sinks. V5 is documented for later chips first, so it is the last choice.
foreach(version 5 3 4)
  if(EXISTS ${headers}/aclnn_fused_infer_attention_score_v${version}.h)
    set(attention ${version})
  endif()
endforeach()
if(NOT attention)
  message(FATAL_ERROR "The Ascend backend needs aclnn_fused_infer_attention_score_v3.h, v4.h or "
    "v5.h in ${headers}. Install CANN's operator (kernels) package beside the toolkit.")
endif()
set(found "FusedInferAttentionScoreV${attention}")
target_compile_definitions(infini-backend-ascend PRIVATE INFINI_ASCEND_ATTENTION=${attention})

# Without one of these, a slower way is taken.
foreach(header grouped_matmul_v4 inplace_add_rms_norm)
  if(EXISTS ${headers}/aclnn_${header}.h)
    string(TOUPPER ${header} name)
    target_compile_definitions(infini-backend-ascend PRIVATE INFINI_ASCEND_${name})
    string(APPEND found ", ${header}")
  endif()
endforeach()
message(STATUS "aclnn's optional calls: ${found}")
