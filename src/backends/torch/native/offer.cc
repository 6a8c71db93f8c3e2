// Which of our own operators have the ATen slot. This file is in the library without PyTorch.

#include "backends/torch/deferred.h"
#include "backends/torch/parts.h"
#include "ops/checks.h"
#include "runtime/registry.h"

namespace infini::ops::native {
namespace {

// PyTorch would hand a graph's temporaries to others while it can still be replayed.
template <typename Args>
const char* DeclinesCapture(const Args& /*args*/, const rt::Launch& launch) {
  return rt::PlatformRuntime(launch.device().type()).IsCapturing(launch.stream())
             ? "takes temporaries from PyTorch, so it cannot be captured in a graph"
             : nullptr;
}

template <typename... Args>
void Offer(rt::Backend& backend) {
  backend.kernels.insert(backend.kernels.end(), {aten::Deferred<Args, DeclinesCapture<Args>>()...});
}

void OfferAll(rt::Backend& backend) {
  Offer<AddArgs, MulArgs, AbsArgs, ReluArgs, SigmoidArgs, SiluArgs, GeluArgs, CastArgs, CopyArgs,
        EmbeddingArgs, CatArgs, FillArgs, TrilArgs, TriuArgs, GemmArgs, LinearArgs, MatmulArgs,
        CutlassScaledMmArgs, RmsNormArgs, FusedAddRmsNormArgs, AddRmsNormArgs, LayerNormArgs,
        SiluAndMulArgs, GeluAndMulArgs, SwigluArgs, SoftmaxArgs, ScaledSoftmaxArgs,
        CausalSoftmaxArgs, RotaryEmbeddingArgs, ReshapeAndCacheFlashArgs, ReshapeAndCacheArgs,
        FlashAttnVarlenFuncArgs, FlashAttnWithKvcacheArgs, ScaledDotProductAttentionArgs,
        ArgmaxArgs, TopKTopPSamplingFromLogitsArgs, TopkSoftmaxArgs, TopkSigmoidArgs,
        GroupedTopkArgs, MoeAlignBlockSizeArgs, MoeSumArgs>(backend);
}

}  // namespace
}  // namespace infini::ops::native

void infini::aten::OfferNativeKernels(rt::Backend& backend) { ops::native::OfferAll(backend); }
