// The composed slot: operators written in terms of primitives, for any device that has those.
#pragma once

#include <functional>
#include <vector>

#include "ops/compositions/composer.h"
#include "ops/kernel.h"

namespace infini::ops::compose {

inline constexpr std::size_t kSlot = 7;

struct Form {
  rt::Kernel kernel;
  Primitives needs;
};

// For each operator, the first form whose primitives a platform has. No primitive has a form
// itself, and no form delegates to one that does so, so none can recurse.
std::vector<rt::Kernel> KernelsGiven(const std::function<bool(const detail::Schema&)>& has_kernel);

std::vector<Form> RowForms();
std::vector<Form> CacheForms();
std::vector<Form> AttentionForms();
std::vector<Form> PagedAttentionForms();
std::vector<Form> PackedForms();
std::vector<Form> SampleForms();
std::vector<Form> TopKTopPForms();
std::vector<Form> ExpertForms();
std::vector<Form> ExpertLinearForms();
std::vector<Form> MoeWna16GemmForms();
std::vector<Form> RecurrentForms();
std::vector<Form> KeyGroupForms();

// For a call that reads index or length arrays on the host, which a graph would not read again.
const char* DeclinesCapture(const rt::Launch& launch);

template <typename Args>
Args ArgsOf(void (*run)(const Args&, Composer&));

template <auto kRun, Primitives kNeeds>
void Compose(const decltype(ArgsOf(kRun))& args, rt::Launch& launch) {
  Composer composer(launch, kNeeds);
  kRun(args, composer);
}

// As `MakeKernel`, where `kRun` is `void (const Args&, Composer&)`.
template <auto kRun, Primitives kNeeds, auto kDeclines = nullptr>
Form MakeForm() {
  return {MakeKernel<Compose<kRun, kNeeds>, kDeclines>(kSlot), kNeeds};
}

}  // namespace infini::ops::compose
