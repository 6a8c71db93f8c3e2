#include "backends/cambricon/operators/descriptors.h"

#include <cstring>
#include <type_traits>
#include <utility>

#include "runtime/dtypes.h"
#include "runtime/fail.h"

namespace infini::cambricon {
namespace {

Error::Kind KindOf(cnnlStatus_t status) {
  switch (status) {
    case CNNL_STATUS_ALLOC_FAILED:
      return Error::Kind::kOutOfMemory;
    case CNNL_STATUS_ARCH_MISMATCH:
    case CNNL_STATUS_NOT_SUPPORTED:
      return Error::Kind::kNotSupported;
    default:
      return Error::Kind::kRuntime;
  }
}

}  // namespace

void CheckCnnl(cnnlStatus_t status, std::string_view call) {
  if (status == CNNL_STATUS_SUCCESS) return;
  const char* text = cnnlGetErrorString(status);
  Fail(KindOf(status), call, " failed with ",
       text == nullptr ? Concat("status ", static_cast<int>(status)) : text);
}

bool IsNative(DataType dtype) {
  using enum DataType;
  return dtype != kFloat64 && dtype != kUInt16 && dtype != kUInt32 && dtype != kUInt64;
}

cnnlDataType_t TypeOf(DataType dtype) {
  using enum DataType;
  for (const auto& [ours, theirs] : {std::pair{kFloat32, CNNL_DTYPE_FLOAT},
                                     {kFloat16, CNNL_DTYPE_HALF},
                                     {kBFloat16, CNNL_DTYPE_BFLOAT16},
                                     {kInt64, CNNL_DTYPE_INT64},
                                     {kInt32, CNNL_DTYPE_INT32},
                                     {kInt16, CNNL_DTYPE_INT16},
                                     {kInt8, CNNL_DTYPE_INT8},
                                     {kUInt8, CNNL_DTYPE_UINT8},
                                     {kBool, CNNL_DTYPE_BOOL}}) {
    if (ours == dtype) return theirs;
  }
  Fail(Error::Kind::kNotSupported, "CNNL does not compute in ", dtype);
}

Tensor AsNative(const Tensor& tensor) {
  if (tensor.dtype() != DataType::kFloat64) return ops::vendor::AsSigned(tensor);
  return ops::vendor::Reinterpret(tensor, DataType::kInt64);
}

std::uint64_t Encoded(DataType dtype, Scalar value) {
  std::uint64_t bytes = 0;
  rt::VisitDataType(dtype, [&]<typename T>(T number) {
    if constexpr (std::is_same_v<T, bool>) {
      number = value.real() != 0;
    } else if constexpr (std::is_integral_v<T>) {
      number = static_cast<T>(ops::vendor::AsValueOf(dtype, value).integer());
    } else {
      number = T(static_cast<std::conditional_t<rt::kIsHalf<T>, float, T>>(value.real()));
    }
    std::memcpy(&bytes, &number, sizeof number);
  });
  return bytes;
}

int AsInt(Index size) {
  if (!std::in_range<int>(size)) {
    Fail(Error::Kind::kNotSupported, "CNNL takes sizes below 2^31 here, but one is ", size);
  }
  return static_cast<int>(size);
}

Described::Described(const Tensor& tensor) {
  const Tensor view = ops::vendor::Canonical(tensor);
  Integers shape(view.shape().begin(), view.shape().end());
  Integers strides(view.strides().begin(), view.strides().end());
  INFINI_CNNL(cnnlSetTensorDescriptorEx_v2, get(), CNNL_LAYOUT_ARRAY, TypeOf(view.dtype()),
              AsInt(rt::Rank(view)), shape.data(), strides.data());
}

}  // namespace infini::cambricon
