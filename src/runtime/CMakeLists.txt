infini_add_library(infinirt
  aten_backend.cc call_device.cc cgroups.cc cpu_quota.cc data_type.cc device.cc device_runtime.cc fail.cc
  fork_count.cc host_reducer.cc launch.cc numa.cc registry.cc runtime.cc tensor_view.cc threads.cc
  views.cc)
target_link_libraries(infinirt PRIVATE ${CMAKE_DL_LIBS})
