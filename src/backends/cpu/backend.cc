#include "runtime/backend.h"

#include "backends/cpu/collectives/shared_memory.h"
#include "backends/cpu/cpu_runtime.h"
#include "backends/cpu/isa.h"
#include "infini/rt/threads.h"
#include "runtime/fail.h"
#include "runtime/registry.h"

namespace infini::cpu {
namespace {

void Initialize(rt::Backend& backend) {
  // A bad INFINI_NUM_THREADS is reported now, not halfway through an operator.
  rt::num_threads();
  const std::string_view isa = ChooseIsa();
  backend.runtime = &Runtime();
  backend.transports = {&SharedMemoryTransport()};
  backend.details = {{"instruction_set", Text(isa)}, {"instruction_sets", Join(SupportedIsas())}};
  rt::LoadBackendLibrary(Concat("libinfini-cpu-", isa, ".so"), backend);
}

}  // namespace
}  // namespace infini::cpu

INFINI_BACKEND(infini::cpu::Initialize);
