target_sources(infini-backend-cambricon PRIVATE
  arithmetic.cc conversions.cc descriptors.cc elementwise.cc handles.cc movement.cc operators.cc
  products.cc rows.cc steps.cc)
target_link_libraries(infini-backend-cambricon PRIVATE infini_ops_vendor)
infini_link_neuware(infini-backend-cambricon cnnl)
