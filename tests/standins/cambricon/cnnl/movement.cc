// Operators that move or convert elements.
#include <algorithm>
#include <cmath>

#include "calls.h"

using namespace standin;
using namespace standin::cnnl;

namespace {

size_t CopyWorkspace(cnnlTensorDescriptor_t x_desc, cnnlTensorDescriptor_t y_desc) {
  const bool dense = Described(x_desc, "x").dense() && Described(y_desc, "y").dense();
  return dense ? 0 : WorkspaceFor({x_desc, y_desc});
}

// What becomes of a float that an integer type cannot hold is not documented. Here it does not
// wrap.
void Saturate(const Array& from, const Array& to) {
  const bool is_signed = to.type != Type::kU8;
  const double limit = std::ldexp(1, 8 * SizeOf(to.type) - is_signed);
  auto values = Load<double>(from);
  for (double& value : values) {
    value = std::clamp(value, is_signed ? -limit : 0, std::nextafter(limit, 0));
  }
  Store(values, to);
}

}  // namespace

cnnlStatus_t cnnlGetCopyWorkspaceSize(cnnlHandle_t handle, cnnlTensorDescriptor_t x_desc,
                                      cnnlTensorDescriptor_t y_desc, size_t* size) {
  return Measure(__func__, handle, size, [&] { return CopyWorkspace(x_desc, y_desc); });
}

cnnlStatus_t cnnlCopy_v2(cnnlHandle_t handle, cnnlTensorDescriptor_t x_desc, const void* x,
                         cnnlTensorDescriptor_t y_desc, void* y, void* workspace,
                         size_t workspace_size) {
  return Launch(__func__, handle, [&](Operands& call) -> Work {
    const Array from = call.Strided(TENSOR(x), kAnyType);
    const Array to = call.Strided(TENSOR(y), Only(from.type));
    RequireShape(to, "y", from.shape);
    RequireWritable(to, "y");
    if (from.data != to.data || from.strides != to.strides) RequireApart(to, from);
    call.Workspace(workspace, workspace_size, CopyWorkspace(x_desc, y_desc));
    return [=] { Copy(Mapped(from), Mapped(to)); };
  });
}

cnnlStatus_t cnnlCastDataType(cnnlHandle_t handle, cnnlTensorDescriptor_t x_desc, const void* x,
                              cnnlCastDataType_t kind, cnnlTensorDescriptor_t y_desc, void* y) {
  return Launch(__func__, handle, [&](Operands& call) -> Work {
    const auto only = [](int dtype) { return Only(ToType(static_cast<cnnlDataType_t>(dtype))); };
    const Array from = call.Input(TENSOR(x), only(kind / 100));
    const Array to = call.SeparateOutput(TENSOR(y), only(kind % 100), from.shape);
    const bool truncates = IsFloat(from.type) && !IsFloat(to.type) && to.type != Type::kBool;
    return [=] { truncates ? Saturate(from, to) : Copy(Mapped(from), Mapped(to)); };
  });
}

cnnlStatus_t cnnlFill_v3(cnnlHandle_t handle, cnnlPointerMode_t mode, const void* value,
                         cnnlTensorDescriptor_t y_desc, void* y) {
  return Launch(__func__, handle, [&](Operands& call) -> Work {
    Require(mode == CNNL_POINTER_MODE_HOST, "the pointer mode must be HOST");
    const Array to = call.Strided(TENSOR(y), kAnyType);
    RequireWritable(to, "y");
    HostValue(value, "value", to.type);
    const auto* first = static_cast<const std::byte*>(value);
    return [to, bits = Bytes(first, first + SizeOf(to.type))]() mutable {
      Copy(Array::Dense(to.type, {}, bits.data()), Mapped(to));
    };
  });
}

cnnlStatus_t cnnlFlip(cnnlHandle_t handle, const int* dims, int count,
                      cnnlTensorDescriptor_t x_desc, const void* x, cnnlTensorDescriptor_t y_desc,
                      void* y) {
  return Launch(__func__, handle, [&](Operands& call) -> Work {
    const Array from = call.Input(TENSOR(x), kAnyType);
    const Array to = call.SeparateOutput(TENSOR(y), Only(from.type), from.shape);
    return [from, to, axes = Axes(Shape(dims, dims + count), from)] { Flip(from, axes, to); };
  });
}

cnnlStatus_t cnnlTri_v2(cnnlHandle_t handle, int diagonal, bool upper,
                        cnnlTensorDescriptor_t x_desc, const void* x, cnnlTensorDescriptor_t y_desc,
                        void* y) {
  return Launch(__func__, handle, [&](Operands& call) -> Work {
    const Array from = call.Input(TENSOR(x), kAnyType & ~Only(Type::kU8));
    const Array to = call.OutputLike(TENSOR(y), from);
    Require(from.rank() >= 2, "x must have rank 2 or more");
    return [=] { KeepTriangle(from, diagonal, upper, to); };
  });
}

cnnlStatus_t cnnlIndexSelect(cnnlHandle_t handle, int dim, cnnlTensorDescriptor_t x_desc,
                             const void* x, cnnlTensorDescriptor_t index_desc, const void* index,
                             cnnlTensorDescriptor_t y_desc, void* y) {
  return Launch(__func__, handle, [&](Operands& call) -> Work {
    const Array table = call.Input(TENSOR(x), kAnyType);
    const Array indices = call.Input(TENSOR(index), kIndices);
    const Array out = call.SeparateOutput(TENSOR(y), Only(table.type),
                                          IndexedShape(table, Axis(dim, table), indices));
    return [=] { Gather(table, dim, indices, out); };
  });
}

cnnlStatus_t cnnlGetIndexCopyWorkspaceSize(cnnlHandle_t handle, cnnlTensorDescriptor_t index_desc,
                                           size_t* size) {
  return Measure(__func__, handle, size, [&] { return WorkspaceFor({index_desc}); });
}

cnnlStatus_t cnnlIndexCopy(cnnlHandle_t handle, int dim, bool deterministic,
                           cnnlTensorDescriptor_t x_desc, const void* x,
                           cnnlTensorDescriptor_t source_desc, const void* source,
                           cnnlTensorDescriptor_t index_desc, const void* index, void* workspace,
                           size_t workspace_size, cnnlTensorDescriptor_t y_desc, void* y) {
  return Launch(__func__, handle, [&](Operands& call) -> Work {
    const Array table = call.Input(TENSOR(x), kAnyType);
    const Array slices = call.Input(TENSOR(source), Only(table.type));
    const Array indices = call.Input(TENSOR(index), Only(Type::kI64));
    const Array out = call.OutputLike(TENSOR(y), table);
    RequireShape(slices, "source", IndexedShape(table, Axis(dim, table), indices));
    RequireApart(out, slices);
    call.Workspace(workspace, workspace_size, WorkspaceFor({index_desc}));
    // The rest of y is left alone: torch_mlu copies x there first.
    return [=] { Scatter(slices, dim, indices, out, deterministic); };
  });
}
