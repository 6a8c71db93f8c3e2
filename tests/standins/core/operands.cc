#include "standin/operands.h"

#include <cstring>
#include <utility>

namespace standin {
namespace {

struct BadOperand : std::runtime_error {
  using std::runtime_error::runtime_error;
};

}  // namespace

Value ValueAt(const void* data, Type type) {
  const Array array = Array::Dense(type, {}, const_cast<void*>(data));
  return {type, Read<double>(array)[0], Read<int64_t>(array)[0]};
}

int CheckedCall(const char* name, int code, const std::function<void()>& body) {
  return Call(name, [&] {
    try {
      body();
    } catch (const BadOperand& error) {
      throw Refusal(code, error.what());
    }
  });
}

void Refuse(const char* name, const std::string& problem) {
  throw BadOperand(name + (" " + problem));
}

void RequireType(const Array& array, const char* name, Types types) {
  if ((types & Only(array.type)) == 0) Refuse(name, std::string("cannot be ") + NameOf(array.type));
}

void RequireShape(const Array& array, const char* name, const Shape& shape) {
  if (array.shape == shape) return;
  Refuse(name, "must have shape " + ToString(shape) + ", not " + ToString(array.shape));
}

void RequireContiguous(const Array& array, const char* name) {
  if (!array.dense()) Refuse(name, "must be contiguous");
}

void RequireWritable(const Array& array, const char* name) {
  for (int64_t axis = 0; axis < array.rank() && array.count() > 0; ++axis) {
    if (array.shape[axis] > 1 && array.strides[axis] == 0) Refuse(name, "overlaps itself");
  }
}

void RequireApart(const Array& output, const Array& input) {
  if (Overlap(output, input)) Refuse("an output", "overlaps an input");
}

void RequireApartOrInPlace(const Array& output, const Array& input) {
  const bool in_place = output.data == input.data && ByteSpan(output) == ByteSpan(input);
  if (output.dense() && input.dense() && !in_place) RequireApart(output, input);
}

Shape BroadcastShapes(const Shape& a, const Shape& b) {
  if (a.size() < b.size()) return BroadcastShapes(b, a);
  Shape shape = a;
  auto extent = shape.end() - std::ssize(b);
  for (const int64_t other : b) {
    if (*extent == 1) *extent = other;
    if (*extent++ != other && other != 1) {
      Refuse("the shapes", ToString(a) + " and " + ToString(b) + " do not broadcast");
    }
  }
  return shape;
}

Shape IndexedShape(const Array& table, int64_t axis, const Array& index) {
  if (table.rank() == 0) Refuse("the table", "needs an axis");
  if (index.rank() > 1) Refuse("index", "has more than one axis");
  return table.Narrow(axis, 0, index.count()).shape;
}

int64_t ByteSpan(const Array& array) { return array.span() * SizeOf(array.type); }

bool Overlap(const Array& a, const Array& b) {
  if (a.count() == 0 || b.count() == 0) return false;
  if (!a.dense() || !b.dense()) return a.data == b.data;
  return a.data < b.data + ByteSpan(b) && b.data < a.data + ByteSpan(a);
}

Work WithWorkspace(std::string function, void* workspace, size_t size, int device, Work work) {
  return [=, function = std::move(function), work = std::move(work)] {
    const auto scribble = [&] {
      if (size > 0) std::memset(Access(workspace, size, device), 0xfe, size);
    };
    try {
      scribble();
      work();
      scribble();
    } catch (const std::exception& error) {
      throw std::runtime_error(function + ": " + error.what());
    }
  };
}

void Expect(bool holds, const char* expectation) {
  if (!holds) throw std::runtime_error(expectation);
}

Array Mapped(Array array) {
  array.data = AccessAs<std::byte>(array.data, ByteSpan(array));
  return array;
}

}  // namespace standin
