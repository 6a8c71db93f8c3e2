# The exact model of this machine's Ascend chips, which AscendC kernels are compiled for.
#
#   include(detect_soc.cmake), then infini_detect_soc(<variable>)
#   cmake [-D<setting>=<value>...] -P detect_soc.cmake    prints "-- DETECTED_SOC=<name>"
#
# Each setting is a CMake variable, else an environment variable:
#   SOC_VERSION            The answer. Nothing is probed.
#   SOC_VERSION_FALLBACK   A guess, for when no probe has an answer.
#   SOC_PROBE_TIMEOUT      Seconds for each probe, 60 by default.
#   _TORCH_PYTHON, else Python_EXECUTABLE, else the Python on PATH, asks torch_npu and ACL.
cmake_policy(VERSION 3.22)

# The first of the named settings that has a value.
function(_infini_soc_setting result)
  foreach(name IN LISTS ARGN)
    foreach(value "${${name}}" "$ENV{${name}}")
      string(STRIP "${value}" value)
      if(NOT value STREQUAL "")
        set(${result} "${value}" PARENT_SCOPE)
        return()
      endif()
    endforeach()
  endforeach()
  set(${result} "" PARENT_SCOPE)
endfunction()

# Any name passes, since CANN knows more models than we do, and ignores case.
function(_infini_soc_given result setting)
  _infini_soc_setting(name ${setting})
  if(NOT name MATCHES "^[A-Za-z0-9_-]*$")
    message(FATAL_ERROR "${setting} must be a name such as Ascend910B4, but is '${name}'.")
  endif()
  set(${result} "${name}" PARENT_SCOPE)
endfunction()

# Adds a line to what a failure reports.
function(_infini_soc_saw line)
  set_property(GLOBAL APPEND_STRING PROPERTY INFINI_SOC_SEEN "  ${line}\n")
endfunction()

# Sets `result` to the one model in `names`, unless there are several or it is only a family.
function(_infini_soc_choose result source names)
  set(${result} "" PARENT_SCOPE)
  list(REMOVE_DUPLICATES names)
  list(JOIN names ", " shown)
  set(models "910(A|B|Pro[AB]|PremiumA|B[0-9][A-Z]?(-[0-9]+)?)|310[BP][0-9]+")
  set(numbered_models "9[0-9][0-9][A-Z]*_[0-9][0-9][0-9A-Za-z][0-9A-Za-z]+")
  if(names MATCHES "^Ascend(${models}|${numbered_models})$")
    set(${result} ${names} PARENT_SCOPE)
  elseif(names MATCHES ";")
    _infini_soc_saw("${source}: different models (${shown})")
  elseif(names)
    _infini_soc_saw("${source}: ${shown}, which is not an exact model")
  endif()
endfunction()

function(_infini_soc_split_lines result text)
  string(REGEX REPLACE "[][;\\\t]" " " text "${text}") # These would break CMake's lists.
  string(REGEX MATCHALL "[^\r\n ][^\r\n]*" lines "${text}")
  list(TRANSFORM lines STRIP)
  set(${result} "${lines}" PARENT_SCOPE)
endfunction()

# Runs a command and sets `result` to the lines that it printed, or to none unless it succeeded and
# one of them matches `wanted`.
function(_infini_soc_probe result source wanted)
  execute_process(COMMAND ${ARGN} TIMEOUT ${probe_timeout} INPUT_FILE /dev/null
    RESULT_VARIABLE status OUTPUT_VARIABLE output ERROR_VARIABLE errors)
  _infini_soc_split_lines(lines "${output}")
  set(answers "${lines}")
  list(FILTER answers INCLUDE REGEX "${wanted}")
  if(status STREQUAL "0" AND answers)
    set(${result} "${lines}" PARENT_SCOPE)
    return()
  endif()
  set(${result} "" PARENT_SCOPE)
  if(status MATCHES "timeout")
    set(status "no answer within SOC_PROBE_TIMEOUT, ${probe_timeout} s")
  elseif(status STREQUAL "0")
    set(status "no chip named")
  elseif(status MATCHES "^[0-9]+$")
    set(status "exit status ${status}")
  endif()
  _infini_soc_split_lines(lines "${output}\n${errors}")
  list(POP_BACK lines last_line)
  if(last_line)
    string(APPEND status " (${last_line})")
  endif()
  _infini_soc_saw("${source}: ${status}")
endfunction()

# `code` sets `name`. The process then ends at once, as these runtimes can hang or crash at exit.
function(_infini_soc_ask_python result source python code)
  set(wanted "^Ascend[A-Za-z0-9_-]+$")
  _infini_soc_probe(lines "${source}" "${wanted}" "${python}" -c
    "${code}\nimport os\nprint()\nprint(name, flush=True)\nos._exit(0)" ${ARGN})
  list(FILTER lines INCLUDE REGEX "${wanted}")
  list(POP_BACK lines name)
  _infini_soc_choose(name "${source}" "${name}")
  set(${result} "${name}" PARENT_SCOPE)
endfunction()

function(_infini_soc_ask_runtime result)
  set(${result} "" PARENT_SCOPE)
  _infini_soc_setting(python _TORCH_PYTHON Python_EXECUTABLE)
  if(NOT python)
    unset(python)
    find_program(python NAMES python3 python NAMES_PER_DIR NO_CACHE NO_DEFAULT_PATH PATHS ENV PATH)
  endif()
  if(NOT python)
    _infini_soc_saw("torch_npu and ACL: no Python on PATH to ask them with")
    return()
  endif()
  _infini_soc_ask_python(name "torch_npu in ${python}" "${python}"
    "import torch_npu\nname = torch_npu.npu.get_device_name(0)")
  if(NOT name)
    _infini_soc_setting(cann ASCEND_CANN_PACKAGE_PATH ASCEND_HOME_PATH ASCEND_TOOLKIT_HOME)
    set(library libascendcl.so)
    if(cann AND EXISTS "${cann}/lib64/${library}")
      set(library "${cann}/lib64/${library}")
    endif()
    _infini_soc_ask_python(name "ACL in ${library}" "${python}" [[
import ctypes, sys
acl = ctypes.CDLL(sys.argv[1])
acl.aclrtGetSocName.restype = ctypes.c_char_p
if not acl.aclrtGetSocName():
    acl.aclInit(None)
name = (acl.aclrtGetSocName() or b"").decode()]] "${library}")
  endif()
  set(${result} "${name}" PARENT_SCOPE)
endfunction()

# The model that the board query gives for one chip. `address` is its `-i` and `-c` options.
function(_infini_soc_ask_board result address)
  set(query npu-smi info -t board ${address})
  list(JOIN query " " source)
  _infini_soc_probe(lines "${source}" "^Chip Name *:" ${query})
  set(name "")
  if(lines MATCHES "Chip Name *: *(Ascend)? *([^; ]+)")
    set(name Ascend${CMAKE_MATCH_2})
    # Where the chip's name is only a family, as on 910C, the NPU's name is the rest.
    if(name MATCHES "^Ascend(910|950[A-Z]*)$" AND lines MATCHES "NPU Name *: *([0-9][^; ]*)")
      string(APPEND name _${CMAKE_MATCH_1})
    endif()
  endif()
  set(${result} "${name}" PARENT_SCOPE)
endfunction()

function(_infini_soc_ask_npu_smi result)
  set(${result} "" PARENT_SCOPE)
  # A chip has two rows: "| <NPU id> <name> |", then "| <chip id> ...". Only the name is a model:
  # memory sizes, bus ids and process ids can all look like one.
  set(name_row "^\\| *([0-9]+)[ |]+(Ascend)? *([0-9][0-9][0-9][A-Za-z0-9_-]*) *\\|")
  _infini_soc_probe(lines "npu-smi info" "${name_row}" npu-smi info)
  set(names "")
  set(addresses "")
  set(npu "")
  foreach(line IN LISTS lines)
    if(line MATCHES "^\\|.*Process")
      break()
    elseif(npu STREQUAL "" AND line MATCHES "${name_row}")
      set(npu ${CMAKE_MATCH_1})
      set(family ${CMAKE_MATCH_3})
      list(APPEND names Ascend${family})
    elseif(NOT npu STREQUAL "" AND line MATCHES "^\\| *([0-9]*)")
      set(chip "${CMAKE_MATCH_1}")
      if(chip STREQUAL "" OR family MATCHES "^950") # Its board query takes no chip.
        list(APPEND addresses "-i ${npu}")
      else()
        list(APPEND addresses "-i ${npu} -c ${chip}")
      endif()
      set(npu "")
    endif()
  endforeach()
  _infini_soc_choose(name "npu-smi info" "${names}")

  if(NOT name)
    set(names "")
    foreach(address IN LISTS addresses)
      separate_arguments(address)
      _infini_soc_ask_board(board "${address}")
      if(NOT board)
        return() # This chip may differ from the others.
      endif()
      list(APPEND names ${board})
    endforeach()
    _infini_soc_choose(name "npu-smi info -t board" "${names}")
  endif()
  set(${result} "${name}" PARENT_SCOPE)
endfunction()

function(infini_detect_soc result)
  _infini_soc_given(soc SOC_VERSION)
  _infini_soc_setting(probe_timeout SOC_PROBE_TIMEOUT)
  if(probe_timeout STREQUAL "")
    set(probe_timeout 60)
  elseif(NOT probe_timeout MATCHES "^[0-9.]+$" OR NOT probe_timeout GREATER 0)
    message(FATAL_ERROR "SOC_PROBE_TIMEOUT must be seconds above 0, but is '${probe_timeout}'.")
  endif()

  set_property(GLOBAL PROPERTY INFINI_SOC_SEEN "")
  if(NOT soc)
    _infini_soc_ask_runtime(soc)
  endif()
  if(NOT soc)
    _infini_soc_ask_npu_smi(soc)
  endif()
  if(NOT soc)
    get_property(seen GLOBAL PROPERTY INFINI_SOC_SEEN)
    set(problem "Could not tell the exact model of the Ascend chips:\n${seen}")
    _infini_soc_given(soc SOC_VERSION_FALLBACK)
    if(NOT soc)
      message(FATAL_ERROR "${problem}Set SOC_VERSION to it, such as Ascend910B4 or Ascend910_9362, "
        "or set BUILD_ASCEND_CUSTOM=OFF, which needs no model. SOC_VERSION_FALLBACK=Ascend910B4 "
        "accepts a guess.")
    endif()
    message(WARNING "${problem}Guessing ${soc}, from SOC_VERSION_FALLBACK. Kernels built for "
      "another model may not run.")
  endif()
  set(${result} ${soc} PARENT_SCOPE)
endfunction()

if(CMAKE_SCRIPT_MODE_FILE STREQUAL CMAKE_CURRENT_LIST_FILE)
  infini_detect_soc(soc)
  message(STATUS "DETECTED_SOC=${soc}")
endif()
