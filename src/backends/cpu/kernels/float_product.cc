#include "backends/cpu/kernels/float_product.h"

#include "backends/cpu/kernels/fp8_strips.h"

namespace infini::cpu {
namespace {

// Floats that tiles take as they lie.
template <typename Float>
struct PlainStrips {
  using Weight = Float;

  static Index Bytes(Index groups) { return FloatStripBytes<Weight>(groups); }

  PlainStrips(Index /*groups*/, Index /*streams*/, Index /*tiles*/) {}

  void Open(const char* const* /*strips*/) const {}

  template <typename Input>
  void Multiply(const FloatTiling<Input>& tiling, const FloatTile<Input>& tile, Vec* sums) const {
    tiling.multiply(tile, sums);
  }
};

template <typename Body>
void VisitStrips(std::size_t number, const Body& body) {
  const WeightFormat& format = kWeightFormats[number].format;
  if (format.IsQuantized()) return body.template operator()<Fp8Strips>();
  VisitFloatFormat(format,
                   [&]<typename Weight>() { body.template operator()<PlainStrips<Weight>>(); });
}

}  // namespace

void MultiplyByFloats(const PackedProduct& product, bool may_round) {
  VisitStrips(product.format,
              [&]<typename Strips>() { MultiplyByStrips<Strips>(product, may_round); });
}

ProductSteps StepsForFloats(const Tensor& input, std::size_t format, bool may_round) {
  ProductSteps steps{};
  VisitStrips(format, [&]<typename Strips>() {
    VisitFloatInput<typename Strips::Weight>(input, may_round, [&]<typename Input, auto kChoose>() {
      steps = FloatSteps<Strips, Input, kChoose>::For(input);
    });
  });
  return steps;
}

}  // namespace infini::cpu
