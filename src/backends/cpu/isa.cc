#include "backends/cpu/isa.h"

#include <algorithm>

#ifdef __x86_64__
#include <cpuid.h>
#endif

#include "runtime/environment.h"
#include "runtime/fail.h"

namespace infini::cpu {
namespace {

#ifdef __x86_64__
bool HasF16c() {
  unsigned int unused = 0;
  unsigned int features = 0;
  return __get_cpuid(1, &unused, &unused, &features, &unused) != 0 && (features & bit_F16C) != 0;
}
#endif

}  // namespace

// Each test matches that set's compiler flags in CMakeLists.txt.
std::vector<std::string_view> SupportedIsas() {
  std::vector<std::string_view> isas = {"portable"};
#ifdef __x86_64__
  if (!__builtin_cpu_supports("avx2") || !__builtin_cpu_supports("fma") || !HasF16c()) return isas;
  isas.emplace_back("avx2");
  if (__builtin_cpu_supports("avx512f") && __builtin_cpu_supports("avx512bw") &&
      __builtin_cpu_supports("avx512dq") && __builtin_cpu_supports("avx512vl")) {
    isas.emplace_back("avx512");
  }
#endif
  return isas;
}

std::string_view ChooseIsa() {
  const std::vector<std::string_view> isas = SupportedIsas();
  const std::string_view asked = EnvironmentText("INFINI_CPU_ISA");
  if (asked.empty()) return isas.back();
  const auto found = std::find(isas.begin(), isas.end(), asked);
  if (found == isas.end()) {
    FailValue("INFINI_CPU_ISA must be one that this processor has (", Join(isas), "), but is '",
              asked, "'");
  }
  return *found;
}

}  // namespace infini::cpu
