// Operators that move elements without arithmetic.
#include <algorithm>
#include <cstring>
#include <string_view>

#include "arguments.h"

namespace standin::aclnn {
namespace {

std::vector<int64_t> LoadIndices(const Array& index, int64_t limit) {
  auto indices = Load<int64_t>(index);
  for (const int64_t i : indices) Expect(i >= 0 && i < limit, "an index is out of range");
  return indices;
}

// The slices of an array along one axis, as dense bytes.
class Slices {
 public:
  Slices(const Array& array, int64_t axis)
      : slice_(Mapped(array).Narrow(axis, 0, 1)),
        first_(slice_.data),
        step_(array.strides[axis] * SizeOf(array.type)) {}

  Bytes Get(int64_t index) { return Packed(At(index)); }
  void Set(int64_t index, const Bytes& bytes) { Unpack(bytes.data(), At(index)); }

 private:
  const Array& At(int64_t index) {
    slice_.data = first_ + index * step_;
    return slice_;
  }

  Array slice_;
  std::byte* first_;
  int64_t step_;
};

void Gather(const Array& table, int64_t axis, const Array& index, const Array& out) {
  Slices from(table, axis);
  Slices to(out, axis);
  int64_t place = 0;
  for (const int64_t i : LoadIndices(index, table.shape[axis])) to.Set(place++, from.Get(i));
}

// The order of writes to one index is undefined, so unequal ones leave garbage.
void Scatter(const Array& source, int64_t axis, const Array& index, const Array& table,
             bool repeats_allowed) {
  Slices from(source, axis);
  Slices to(table, axis);
  std::vector<bool> written(table.shape[axis]);
  int64_t place = 0;
  for (const int64_t i : LoadIndices(index, table.shape[axis])) {
    Bytes slice = from.Get(place++);
    Expect(repeats_allowed || !written[i], "an index is repeated");
    if (written[i] && slice != to.Get(i)) std::fill(slice.begin(), slice.end(), std::byte{0x7f});
    written[i] = true;
    to.Set(i, slice);
  }
}

// The shape of `table` with one slice for each index.
Shape IndexedShape(const Array& table, int64_t axis, const Array& index) {
  Require(table.rank() > 0 && index.rank() <= 1, "self needs an axis, and index has at most one");
  return table.Narrow(axis, 0, index.count()).shape;
}

Work Triangle(Arguments& call, const aclTensor* self, int64_t diagonal, const aclTensor* out,
              bool upper) {
  const Array x = call.Input(self, "self", kAnyType);
  const Array y = call.OutputLike(out, "out", x);
  Require(x.rank() >= 2, "self must have rank 2 or more");
  return [=] {
    const int64_t rows = x.shape[x.rank() - 2];
    const int64_t columns = x.shape.back();
    const int64_t size = SizeOf(x.type);
    const int64_t shift = std::clamp(diagonal, -rows, columns) + (upper ? 0 : 1);
    Bytes bytes = Packed(Mapped(x));
    for (int64_t row = 0; row < Product(x.shape, 0, x.rank() - 1); ++row) {
      const int64_t edge = std::clamp<int64_t>(row % rows + shift, 0, columns);
      std::memset(bytes.data() + (row * columns + (upper ? 0 : edge)) * size, 0,
                  (upper ? edge : columns - edge) * size);
    }
    Unpack(bytes.data(), Mapped(y));
  };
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
    return [x, y, axes = Axes(dims, x)] {
      Bytes bytes = Packed(Mapped(x));
      for (const int64_t axis : axes) {
        const int64_t slice = Product(x.shape, axis + 1) * SizeOf(x.type);
        const int64_t whole = Product(x.shape, axis) * SizeOf(x.type);
        for (auto first = bytes.begin(); first != bytes.end(); first += whole) {
          for (auto low = first, high = first + whole - slice; low < high; high -= slice) {
            std::swap_ranges(low, low + slice, high);
            low += slice;
          }
        }
      }
      Unpack(bytes.data(), Mapped(y));
    };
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
    return [=] {
      Slices rows(table, 0);
      Bytes bytes;
      for (const int64_t i : LoadIndices(index, table.shape[0])) {
        const Bytes row = rows.Get(i);
        bytes.insert(bytes.end(), row.begin(), row.end());
      }
      Unpack(bytes.data(), Mapped(y));
    };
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
