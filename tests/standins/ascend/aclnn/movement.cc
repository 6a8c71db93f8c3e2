// Operators that move elements without arithmetic.
#include <string_view>

#include "arguments.h"

namespace standin::aclnn {
namespace {

Work Triangle(Arguments& call, const aclTensor* self, int64_t diagonal, const aclTensor* out,
              bool upper) {
  const Array x = call.Input(self, "self", kAnyType);
  const Array y = call.OutputLike(out, "out", x);
  Require(x.rank() >= 2, "self must have rank 2 or more");
  return [=] { KeepTriangle(x, diagonal, upper, y); };
}

Work ScatterTokens(Arguments& call, const aclTensor* tokens, const aclTensor* cache,
                   const Array& slots) {
  const Array rows = call.Input(tokens, "key or value", kHalves | Only(Type::kI8));
  const Array blocks = call.Output(cache, "a cache", Only(rows.type));
  Require(rows.rank() == 3 && blocks.rank() == 4, "tokens have rank 3 and caches rank 4");
  RequireShape(rows, "key or value", {slots.count(), blocks.shape[2], blocks.shape[3]});
  RequireContiguous(blocks, "a cache");
  const Array table = Array::Dense(
      rows.type, {Product(blocks.shape, 0, 2), rows.shape[1], rows.shape[2]}, blocks.data);
  return [=] { Scatter(rows, 0, slots, table, false); };
}

}  // namespace
}  // namespace standin::aclnn

using namespace standin;
using namespace standin::aclnn;

aclnnStatus aclnnInplaceCopyGetWorkspaceSize(aclTensor* self, const aclTensor* src, uint64_t* size,
                                             aclOpExecutor** executor) {
  return Plan(__func__, size, executor, [&](Arguments& call) -> Work {
    const Array to = call.Output(self, "self", kAnyType);
    const Array from = call.Input(src, "src", kAnyType);
    RequireShape(to, "self", BroadcastShapes(to.shape, from.shape));
    return [=] { Copy(Mapped(from), Mapped(to)); };
  });
}

aclnnStatus aclnnCastGetWorkspaceSize(const aclTensor* self, aclDataType dtype, aclTensor* out,
                                      uint64_t* size, aclOpExecutor** executor) {
  return Plan(__func__, size, executor, [&](Arguments& call) -> Work {
    const Array from = call.Input(self, "self", kAnyType);
    const Array to = call.Output(out, "out", Only(ToType(dtype)));
    RequireShape(to, "out", from.shape);
    if (from.type == Type::kBool) RequireContiguous(from, "a bool input");
    return [=] { Copy(Mapped(from), Mapped(to)); };
  });
}

aclnnStatus aclnnInplaceFillScalarGetWorkspaceSize(aclTensor* self, const aclScalar* value,
                                                   uint64_t* size, aclOpExecutor** executor) {
  return Plan(__func__, size, executor, [&](Arguments& call) -> Work {
    const Array to = call.Output(self, "self", kAnyType);
    const Value scalar = Scalar(value, "value");
    RequireConvertible(scalar.type, to.type, "value");
    return [=] {
      uint64_t bits = 0;
      const Array element = Array::Dense(to.type, {}, &bits);
      if (IsFloat(to.type)) {
        Write(std::vector{scalar.real}, element);
      } else {
        Write(std::vector{scalar.whole}, element);
      }
      Copy(element, Mapped(to));
    };
  });
}

aclnnStatus aclnnTrilGetWorkspaceSize(const aclTensor* self, int64_t diagonal, aclTensor* out,
                                      uint64_t* size, aclOpExecutor** executor) {
  return Plan(__func__, size, executor,
              [&](Arguments& call) { return Triangle(call, self, diagonal, out, false); });
}

aclnnStatus aclnnTriuGetWorkspaceSize(const aclTensor* self, int64_t diagonal, aclTensor* out,
                                      uint64_t* size, aclOpExecutor** executor) {
  return Plan(__func__, size, executor,
              [&](Arguments& call) { return Triangle(call, self, diagonal, out, true); });
}

aclnnStatus aclnnFlipGetWorkspaceSize(const aclTensor* self, const aclIntArray* dims,
                                      aclTensor* out, uint64_t* size, aclOpExecutor** executor) {
  return Plan(__func__, size, executor, [&](Arguments& call) -> Work {
    const Array x = call.Input(self, "self", kNumbersAndBool);
    const Array y = call.OutputLike(out, "out", x);
    RequireApart(y, x);
    return [x, y, axes = Axes(dims, x)] { Flip(x, axes, y); };
  });
}

aclnnStatus aclnnIndexSelectGetWorkspaceSize(const aclTensor* self, int64_t dim,
                                             const aclTensor* index, aclTensor* out, uint64_t* size,
                                             aclOpExecutor** executor) {
  return Plan(__func__, size, executor, [&](Arguments& call) -> Work {
    const Array table = call.Input(self, "self", kAnyType);
    const Array indices = call.Input(index, "index", kIndices);
    const Array y = call.Output(out, "out", Only(table.type));
    const int64_t axis = Axis(dim, table);
    RequireShape(y, "out", IndexedShape(table, axis, indices));
    RequireContiguous(indices, "index");
    RequireContiguous(y, "out");
    RequireApart(y, table);
    return [=] { Gather(table, axis, indices, y); };
  });
}

aclnnStatus aclnnArangeGetWorkspaceSize(const aclScalar* start, const aclScalar* end,
                                        const aclScalar* step, aclTensor* out, uint64_t* size,
                                        aclOpExecutor** executor) {
  return Plan(__func__, size, executor, [&](Arguments& call) -> Work {
    const Array y = call.Output(out, "out", kIndices);
    const int64_t stride = Scalar(step, "step").whole;
    Require(stride > 0, "only rising ranges of integers are modelled");
    std::vector<int64_t> values;
    for (int64_t i = Scalar(start, "start").whole; i < Scalar(end, "end").whole; i += stride)
      values.push_back(i);
    RequireShape(y, "out", {std::ssize(values)});
    return [=] { Store(values, y); };
  });
}

aclnnStatus aclnnEmbeddingGetWorkspaceSize(const aclTensor* weight, const aclTensor* indices,
                                           const aclTensor* out, uint64_t* size,
                                           aclOpExecutor** executor) {
  return Plan(__func__, size, executor, [&](Arguments& call) -> Work {
    const Array table = call.Input(weight, "weight", kNumbersAndBool);
    const Array index = call.Input(indices, "indices", kIndices);
    const Array y = call.Output(out, "out", Only(table.type));
    Require(table.rank() == 2, "weight must have rank 2");
    Shape shape = index.shape;
    shape.push_back(table.shape[1]);
    RequireShape(y, "out", shape);
    RequireApart(y, table);
    RequireContiguous(y, "out");
    const Array rows = Array::Dense(y.type, {index.count(), table.shape[1]}, y.data);
    return [=] { Gather(table, 0, index, rows); };
  });
}

aclnnStatus aclnnInplaceIndexCopyGetWorkspaceSize(aclTensor* self, int64_t dim,
                                                  const aclTensor* index, const aclTensor* source,
                                                  uint64_t* size, aclOpExecutor** executor) {
  return Plan(__func__, size, executor, [&](Arguments& call) -> Work {
    const Array table = call.Output(self, "self", kNumbersAndBool);
    const Array indices = call.Input(index, "index", kIndices);
    const Array slices = call.Input(source, "source", Only(table.type));
    const int64_t axis = Axis(dim, table);
    RequireShape(slices, "source", IndexedShape(table, axis, indices));
    RequireApart(table, slices);
    return [=] { Scatter(slices, axis, indices, table, true); };
  });
}

aclnnStatus aclnnScatterPaKvCacheGetWorkspaceSize(
    const aclTensor* key, aclTensor* key_cache, const aclTensor* slots, const aclTensor* value,
    aclTensor* value_cache, const aclTensor* compress_lengths, const aclTensor* compress_offsets,
    const aclTensor* lengths, char* cache_mode, char* scatter_mode, const aclIntArray* strides,
    const aclIntArray* offsets, uint64_t* size, aclOpExecutor** executor) {
  return Plan(__func__, size, executor, [&](Arguments& call) -> Work {
    Require(cache_mode != nullptr && cache_mode == std::string_view("Norm") && !compress_lengths &&
                !compress_offsets && !lengths && !scatter_mode && !strides && !offsets,
            "only the cache mode Norm without options is modelled");
    const Array index = call.Input(slots, "slots", kIndices);
    Require(index.rank() == 1, "slots must have rank 1");
    const Work keys = ScatterTokens(call, key, key_cache, index);
    const Work values = ScatterTokens(call, value, value_cache, index);
    Require(key->array.type == value->array.type, "key and value must have one type");
    return [=] {
      keys();
      values();
    };
  });
}
