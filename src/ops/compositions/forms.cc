#include "ops/compositions/forms.h"

#include "runtime/registry.h"

namespace infini::ops::compose {

std::vector<rt::Kernel> KernelsGiven(const std::function<bool(const detail::Schema&)>& has_kernel) {
  std::vector<rt::Kernel> kernels;
  for (const auto family : {RowForms, CacheForms, AttentionForms, PagedAttentionForms, PackedForms,
                            SampleForms, TopKTopPForms, ExpertForms, ExpertLinearForms,
                            MoeWna16GemmForms, RecurrentForms, KeyGroupForms}) {
    for (const Form& form : family()) {
      if (!kernels.empty() && kernels.back().operator_name == form.kernel.operator_name) continue;
      Primitives unmet = form.needs;
      while (unmet != 0 && has_kernel(SchemaOf(unmet))) unmet &= unmet - 1;
      if (unmet == 0) kernels.push_back(form.kernel);
    }
  }
  return kernels;
}

const char* DeclinesCapture(const rt::Launch& launch) {
  return rt::PlatformRuntime(launch.device().type()).IsCapturing(launch.stream())
             ? "reads indices or lengths on the host, so it cannot be captured in a graph"
             : nullptr;
}

}  // namespace infini::ops::compose
