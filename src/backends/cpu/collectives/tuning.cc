#include "backends/cpu/collectives/tuning.h"

#include "backends/cpu/isa.h"

namespace infini::cpu {

// Both gain on Intel's Ice Lake, and lose on AMD's Zen 5.
Tuning& CurrentTuning() {
  static Tuning tuning{.reads_processes = !ProcessorIsAmd(), .reclaims_lines = !ProcessorIsAmd()};
  return tuning;
}

}  // namespace infini::cpu
