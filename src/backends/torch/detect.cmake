set(_TORCH_PYTHON "" CACHE FILEPATH "The Python that has PyTorch, if not the one that builds")

# Sets `found` if Python has a PyTorch with headers, and then `torch_python` (the command that runs
# that Python), `torch_folder` and `torch_version`. find_package(Torch) fails on vendors' SDKs.
function(infini_detect_torch name)
  set(python ${Python_EXECUTABLE})
  if(_TORCH_PYTHON)
    set(python ${_TORCH_PYTHON})
  endif()
  set(probe [[
import importlib.util, runpy
folder = importlib.util.find_spec("torch").submodule_search_locations[0]
print(folder, runpy.run_path(folder + "/version.py")["__version__"], sep=";", end="")
]])
  execute_process(COMMAND ${python} -c "${probe}" OUTPUT_VARIABLE facts ERROR_QUIET)
  if(NOT facts AND WITH_${name})
    # pip hides the environment's packages from an isolated build through PYTHONPATH.
    list(APPEND python -E)
    execute_process(COMMAND ${python} -c "${probe}" OUTPUT_VARIABLE facts ERROR_QUIET)
  endif()
  list(POP_FRONT facts folder version)
  set(found OFF PARENT_SCOPE)
  if(version AND EXISTS ${folder}/include/ATen)
    set(found ON PARENT_SCOPE)
    set(torch_python ${python} PARENT_SCOPE)
    set(torch_folder ${folder} PARENT_SCOPE)
    set(torch_version ${version} PARENT_SCOPE)
  endif()
endfunction()
