// Rotary position embeddings.
#include <algorithm>
#include <string_view>

#include "arguments.h"

namespace standin::aclnn {
namespace {

Work Rotation(Arguments& call, const Array& x, const aclTensor* cos, const aclTensor* sin,
              bool interleaved, const Array& y) {
  const Array cosines = call.Input(cos, "cos", Only(x.type));
  const Array sines = call.Input(sin, "sin", Only(x.type));
  Require(x.rank() == 4 && cosines.rank() == 4, "every tensor must have rank 4");
  RequireShape(sines, "sin", cosines.shape);
  RequireShape(x, "the input", BroadcastShapes(x.shape, cosines.shape));
  const int64_t size = x.shape[3];
  Require(cosines.shape[3] == size, "cos and sin must span the whole head", kTilingRefused);
  Require(size % 2 == 0 && size < 896, "the head size must be even and below 896", kTilingRefused);
  return [=] {
    const auto values = Load<double>(x);
    auto results = Load<double>(cosines.Broadcast(x.shape));
    const auto factors = Load<double>(sines.Broadcast(x.shape));
    const int64_t distance = interleaved ? 1 : size / 2;
    for (size_t i = 0; i < values.size(); ++i) {
      const double turned = i / distance % 2 == 0 ? -values[i + distance] : values[i - distance];
      results[i] = values[i] * results[i] + turned * factors[i];
    }
    Store(results, y);
  };
}

}  // namespace
}  // namespace standin::aclnn

using namespace standin;
using namespace standin::aclnn;

aclnnStatus aclnnRotaryPositionEmbeddingGetWorkspaceSize(const aclTensor* x, const aclTensor* cos,
                                                         const aclTensor* sin, int64_t mode,
                                                         aclTensor* out, uint64_t* size,
                                                         aclOpExecutor** executor) {
  return Plan(__func__, size, executor, [&](Arguments& call) {
    Require(mode == 0 || mode == 1, "mode must be 0 or 1");
    const Array input = call.Input(x, "x", kFloats);
    const Array y = call.OutputLike(out, "out", input);
    RequireContiguous(y, "out");
    RequireApart(y, input);
    Work work = Rotation(call, input, cos, sin, mode == 1, y);
    // The axis of heads is the one that the tables broadcast over.
    const int64_t batch = input.shape[0];
    const int64_t heads = input.shape[cos->array.shape[2] == 1 ? 2 : 1];
    Require((mode == 1 ? batch * heads : std::max(batch, heads)) < 1000,
            "batch and heads (in mode 1 their product) must be below 1000", kTilingRefused);
    return work;
  });
}

aclnnStatus aclnnApplyRotaryPosEmbV2GetWorkspaceSize(aclTensor* query, aclTensor* key,
                                                     const aclTensor* cos, const aclTensor* sin,
                                                     int64_t layout, char* mode, uint64_t* size,
                                                     aclOpExecutor** executor) {
  return Plan(__func__, size, executor, [&](Arguments& call) -> Work {
    const std::string_view pairing = mode == nullptr ? "" : mode;
    Require(pairing == "half" || pairing == "interleave", "mode must be half or interleave");
    Require(layout == 1, "layout must be 1 (BSND)");
    const Array q = call.Output(query, "query", kFloats);
    const Array k = call.Output(key, "key", Only(q.type));
    const Work queries = Rotation(call, q, cos, sin, pairing != "half", q);
    const Work keys = Rotation(call, k, cos, sin, pairing != "half", k);
    Require(q.shape[3] == 128, "the head size must be 128", kTilingRefused);
    return [=] {
      queries();
      keys();
    };
  });
}
