#include "backends/cpu/collectives/tuning.h"

namespace infini::cpu {
namespace {

bool IsAmd() {
#ifdef __x86_64__
  return __builtin_cpu_is("amd");
#else
  return false;
#endif
}

}  // namespace

// Both gain on Intel's Ice Lake, and lose on AMD's Zen 5.
Tuning& CurrentTuning() {
  static Tuning tuning{.reads_processes = !IsAmd(), .reclaims_lines = !IsAmd()};
  return tuning;
}

}  // namespace infini::cpu
