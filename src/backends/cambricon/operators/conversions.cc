// `Steps::CopyStrided`. CNNL copies one dtype with any strides, and casts some pairs of dense ones.

#include <array>
#include <bit>
#include <cstddef>

#include "backends/cambricon/operators/steps.h"
#include "runtime/dtypes.h"
#include "runtime/fail.h"

namespace infini::cambricon {
namespace {

using enum DataType;

struct Cast {
  DataType from;
  DataType to;
  cnnlCastDataType_t kind;
};

constexpr auto kCasts = std::to_array<Cast>({
    {kFloat16, kFloat32, CNNL_CAST_HALF_TO_FLOAT},
    {kBFloat16, kFloat32, CNNL_CAST_BFLOAT16_TO_FLOAT},
    {kInt64, kFloat32, CNNL_CAST_INT64_TO_FLOAT},
    {kInt32, kFloat32, CNNL_CAST_INT32_TO_FLOAT},
    {kInt16, kFloat32, CNNL_CAST_INT16_TO_FLOAT},
    {kInt8, kFloat32, CNNL_CAST_INT8_TO_FLOAT},
    {kUInt8, kFloat32, CNNL_CAST_UINT8_TO_FLOAT},
    {kBool, kFloat32, CNNL_CAST_BOOL_TO_FLOAT},
    {kFloat32, kFloat16, CNNL_CAST_FLOAT_TO_HALF},
    {kFloat32, kBFloat16, CNNL_CAST_FLOAT_TO_BFLOAT16},
    {kFloat32, kInt64, CNNL_CAST_FLOAT_TO_INT64},
    {kFloat32, kInt32, CNNL_CAST_FLOAT_TO_INT32},
    {kFloat32, kInt16, CNNL_CAST_FLOAT_TO_INT16},
    {kFloat32, kInt8, CNNL_CAST_FLOAT_TO_INT8},
    {kFloat32, kUInt8, CNNL_CAST_FLOAT_TO_UINT8},
    {kFloat32, kBool, CNNL_CAST_FLOAT_TO_BOOL},
    {kInt16, kInt32, CNNL_CAST_INT16_TO_INT32},
    {kInt8, kInt32, CNNL_CAST_INT8_TO_INT32},
    {kUInt8, kInt32, CNNL_CAST_UINT8_TO_INT32},
    {kInt32, kInt64, CNNL_CAST_INT32_TO_INT64},
});

// Integers widen through int32, and all else goes through f32.
const Cast& FirstCast(DataType from, DataType to) {
  DataType next = from == kFloat32 ? to : kFloat32;
  if (rt::IsInteger(from) && rt::IsInteger(to)) next = from == kInt32 ? kInt64 : kInt32;
  for (const Cast& cast : kCasts) {
    if (cast.from == from && cast.to == next) return cast;
  }
  Fail(Error::Kind::kNotSupported, "CNNL cannot convert ", from, " to ", to);
}

// Integers wrapped into a dtype that is no wider, where a cast might saturate.
Tensor LowBytes(const Tensor& integers, DataType dtype) {
  static_assert(std::endian::native == std::endian::little);
  Tensor::Strides strides = integers.strides();
  const auto ratio = static_cast<Index>(integers.element_size() / rt::ElementSize(dtype));
  for (auto& stride : strides) stride *= ratio;
  return {integers.data(), integers.shape(), dtype, integers.device(), strides};
}

}  // namespace

bool CanConvert(DataType from, DataType to) {
  const bool are_integers = rt::IsInteger(from) && rt::IsInteger(to);
  return from == to || (IsNative(from) && (IsNative(to) || are_integers));
}

void Steps::CopyStrided(const Tensor& source, const Tensor& out) {
  if (source.dtype() == out.dtype()) {
    const Described from(AsNative(rt::Expand(source, out.shape())));
    const Described to(AsNative(out));
    std::size_t size = 0;
    INFINI_CNNL(cnnlGetCopyWorkspaceSize, handle(), from.get(), to.get(), &size);
    INFINI_CNNL(cnnlCopy_v2, handle(), from.get(), source.data(), to.get(), out.data(),
                Workspace(size), size);
    return;
  }
  if (rt::IsInteger(source.dtype()) && rt::IsInteger(out.dtype()) &&
      out.element_size() <= source.element_size()) {
    return Copy(LowBytes(source, out.dtype()), out);
  }
  const Cast& cast = FirstCast(source.dtype(), out.dtype());
  const Tensor x = DenseApart(source, out);
  const bool is_last = cast.to == out.dtype() && x.shape() == out.shape() && out.IsContiguous();
  const Tensor y = is_last ? out : Temp(x.shape(), cast.to);
  INFINI_CNNL(cnnlCastDataType, handle(), Described(x).get(), x.data(), cast.kind,
              Described(y).get(), y.data());
  if (!is_last) Copy(y, out);
}

}  // namespace infini::cambricon
