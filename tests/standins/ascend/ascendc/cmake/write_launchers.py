"""Writes `aclrtlaunch_<kernel>.h` for each kernel in some sources, and the code behind them."""

import re
import sys
from pathlib import Path

SIGNATURE = re.compile(r'extern "C" __global__ __aicore__ void\s+(\w+)\(([^)]*)\)')

HEADER = """#pragma once
#include "acl/acl_base.h"
#ifndef ACLRT_LAUNCH_KERNEL
#define ACLRT_LAUNCH_KERNEL(kernel) aclrtlaunch_##kernel
#endif
extern "C" uint32_t aclrtlaunch_{name}(uint32_t numBlocks, aclrtStream stream, {host});
"""

PRELUDE = """#include "kernel_operator.h"
namespace {
template <typename Body>
struct Call : ascendc_model::Kernel {
  explicit Call(Body call) : body(call) {}
  void Run() const override { body(); }
  Body body;
};
}
extern "C" uint32_t AllocAscendMemDevice(void** memory, uint64_t size);
extern "C" uint32_t FreeAscendMemDevice(void* memory);
extern "C" bool AscendCheckSoCVersion(const char* soc, char*) {
  return ascendc_model::RunsHere(soc);
}
"""

LAUNCHER = """extern "C" void {name}({device});
extern "C" uint32_t aclrtlaunch_{name}(uint32_t numBlocks, void* stream, {host}) {{
  void* status = nullptr;
  AllocAscendMemDevice(&status, 8);
  const uint32_t code = ascendc_model::Launch("aclrtlaunch_{name}", "{soc}", numBlocks, stream,
                                              status, new Call([=] {{ {name}({arguments}); }}));
  FreeAscendMemDevice(status);
  return code;
}}
"""

soc, stub, include, *sources = sys.argv[1:]
Path(include).mkdir(parents=True, exist_ok=True)
code = PRELUDE
for source in sources:
    for name, device in SIGNATURE.findall(Path(source).read_text()):
        host = device.replace("GM_ADDR", "void*")
        arguments = ", ".join("({}){}".format(*each.split()) for each in device.split(","))
        Path(include, f"aclrtlaunch_{name}.h").write_text(HEADER.format(name=name, host=host))
        code += LAUNCHER.format(name=name, soc=soc, device=device, host=host, arguments=arguments)
Path(stub).parent.mkdir(parents=True, exist_ok=True)
Path(stub).write_text(code)
