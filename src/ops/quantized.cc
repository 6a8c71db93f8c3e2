#include "ops/quantized.h"

#include "ops/args/primitive_quantize.h"
#include "ops/args/primitive_quantized_embedding.h"
#include "ops/args/primitive_quantized_linear.h"
#include "ops/dispatch.h"
#include "ops/slots.h"

namespace infini::ops::detail {
namespace {

template <typename Args>
void Call(const Handle& handle, Args args) {
  static const Schema& schema = SchemaNamed(Args::kName);
  if (const Device::Type type = args.packed.device().type(); type != Device::Type::kCpu) {
    Fail(Error::Kind::kNotSupported, "quantised weights run on the cpu only, not on ", type);
  }
  Invoke(schema, &args, handle, Config(), Mode::kCall);
}

}  // namespace

Tensor::Shape QuantizedShape(std::size_t rows, std::size_t columns, int bits) {
  if (bits != 4 && bits != 6 && bits != 8) FailValue("bits must be 4, 6 or 8, but is ", bits);
  const std::size_t groups = (columns + kQuantizedGroupSize - 1) / kQuantizedGroupSize;
  const std::size_t group_bytes = 2 + kQuantizedGroupSize * bits / 8;
  return {(rows + kQuantizedBlockRows - 1) / kQuantizedBlockRows,
          kQuantizedBlockRows * groups * group_bytes};
}

void Quantize(const Handle& handle, const Tensor& weight, int bits, const Tensor& packed) {
  Call(handle, PrimitiveQuantizeArgs{weight, bits, packed});
}

void QuantizedLinear(const Handle& handle, const Tensor& input, const Tensor& packed, int bits,
                     const std::optional<Tensor>& bias, const Tensor& out) {
  Call(handle, PrimitiveQuantizedLinearArgs{input, packed, bits, bias, out});
}

void QuantizedEmbedding(const Handle& handle, const Tensor& input, const Tensor& packed, int bits,
                        const Tensor& out) {
  Call(handle, PrimitiveQuantizedEmbeddingArgs{input, packed, bits, out});
}

}  // namespace infini::ops::detail
