#include "backends/cpu/collectives/tuning.h"

#include "backends/cpu/isa.h"

namespace infini::cpu {

// The first two gain on Intel's Ice Lake, and lose on AMD's Zen 5. The last gains on Zen 3.
Tuning& CurrentTuning() {
  static Tuning tuning{.reads_processes = !ProcessorIsAmd(),
                       .reclaims_lines = !ProcessorIsAmd(),
                       .has_far_caches = ProcessorIsAmd()};
  return tuning;
}

}  // namespace infini::cpu
