include(detect.cmake)
infini_detect_torch(TORCH)
if(NOT found)
  message(FATAL_ERROR "WITH_TORCH is on, but Python finds no PyTorch with headers. Install it "
    "(pip install torch), or name the Python that has it in _TORCH_PYTHON.")
endif()
message(STATUS "PyTorch ${torch_version}: ${torch_folder}")

# Importing PyTorch takes seconds, so it is asked once per installation.
if(NOT INFINI_TORCH_ASKED STREQUAL "${torch_folder} ${torch_version}")
  execute_process(
    COMMAND ${torch_python} -c "import torch; print(int(torch.compiled_with_cxx11_abi()), end='')"
    OUTPUT_VARIABLE abi COMMAND_ERROR_IS_FATAL ANY)
  set(INFINI_TORCH_CXX11_ABI ${abi} CACHE INTERNAL "")
  set(INFINI_TORCH_ASKED "${torch_folder} ${torch_version}" CACHE INTERNAL "")
endif()
if(NOT INFINI_TORCH_CXX11_ABI)
  # Strings pass between PyTorch, this backend, the core and its callers, so all must agree.
  target_compile_definitions(infinirt PUBLIC _GLIBCXX_USE_CXX11_ABI=0)
endif()

# For sources that include PyTorch's headers. They only pass calls on, so -O1 loses nothing.
add_library(infini_torch INTERFACE)
target_include_directories(infini_torch SYSTEM INTERFACE ${torch_folder}/include)
target_compile_options(infini_torch INTERFACE -O1)
target_link_directories(infini_torch INTERFACE ${torch_folder}/lib)
target_link_libraries(infini_torch INTERFACE torch_cpu c10)
target_link_options(infini_torch INTERFACE LINKER:--no-undefined)

# Knows what the ATen slot offers, and does not link PyTorch.
infini_add_loadable(backend-torch backend.cc installation.cc)
target_link_libraries(infini-backend-torch PRIVATE ${CMAKE_DL_LIBS})
set_property(SOURCE installation.cc PROPERTY COMPILE_DEFINITIONS
  INFINI_TORCH_FOLDER="${torch_folder}" INFINI_TORCH_VERSION="${torch_version}")

# Links PyTorch, and is loaded by the first call that runs in the ATen slot.
infini_add_loadable(torch-kernels linked.cc)
target_link_libraries(infini-torch-kernels PRIVATE infini_torch)

# Each adds sources to both libraries.
add_subdirectory(native)
add_subdirectory(generated)

add_subdirectory(streams)
