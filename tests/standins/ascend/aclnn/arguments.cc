#include "arguments.h"

#include <algorithm>

#include "standin_acl.h"

namespace standin::aclnn {
namespace {

[[noreturn]] void Refuse(const char* name, const std::string& problem) {
  throw Refusal(kInvalidArgument, name + (" " + problem));
}

int64_t ByteSpan(const Array& array) { return array.span() * SizeOf(array.type); }

// Strided arrays may interleave, so they count only if they start at the same place.
bool Overlap(const Array& a, const Array& b) {
  if (a.count() == 0 || b.count() == 0) return false;
  if (!a.dense() || !b.dense()) return a.data == b.data;
  return a.data < b.data + ByteSpan(b) && b.data < a.data + ByteSpan(a);
}

}  // namespace

void Require(bool holds, const char* expectation, aclnnStatus code) {
  acl::Require(holds, code, expectation);
}

void RequireShape(const Array& array, const char* name, const Shape& shape) {
  if (array.shape == shape) return;
  Refuse(name, "must have shape " + ToString(shape) + ", not " + ToString(array.shape));
}

void RequireContiguous(const Array& array, const char* name) {
  if (!array.dense()) Refuse(name, "must be contiguous");
}

void RequireApart(const Array& output, const Array& input) {
  Require(!Overlap(output, input), "an output overlaps an input");
}

void RequireConvertible(Type from, Type to, const char* name) {
  if (IsFloat(from) ? IsFloat(to) : from == Type::kBool || to != Type::kBool) return;
  Refuse(name, std::string("cannot be converted from ") + NameOf(from) + " to " + NameOf(to));
}

int64_t Axis(int64_t dim, const Array& array) {
  const int64_t rank = std::max<int64_t>(array.rank(), 1);
  Require(dim >= -rank && dim < rank, "dim is out of range");
  return dim < 0 ? dim + rank : dim;
}

Shape Axes(const aclIntArray* dims, const Array& array) {
  RequireLive(dims, "dims");
  Shape axes;
  for (const int64_t dim : dims->values) axes.push_back(Axis(dim, array));
  std::sort(axes.begin(), axes.end());
  Require(std::adjacent_find(axes.begin(), axes.end()) == axes.end(), "an axis is repeated");
  return axes;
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

const Value& Scalar(const aclScalar* scalar, const char* name) {
  RequireLive(scalar, name);
  return scalar->value;
}

double RealFor(Type type, const Value& scalar) {
  return type == Type::kF64 ? scalar.real : static_cast<float>(scalar.real);
}

Array Arguments::Check(const aclTensor* tensor, const char* name, Types types) {
  tensors_.push_back({tensor, RequireLive(tensor, name)});
  const Array& array = tensor->array;
  if ((types & Only(array.type)) == 0) Refuse(name, std::string("cannot be ") + NameOf(array.type));
  if (array.shape.size() > kMaxRank) Refuse(name, "has more than 8 axes");
  if (array.count() == 0) return array;
  if (reinterpret_cast<uintptr_t>(tensor->storage) % 32 != 0) {
    Refuse(name, "must be aligned to 32 bytes");
  }
  Access(tensor->storage, tensor->storage_bytes, acl::CurrentDevice());
  workspace_ |= !array.dense();
  return array;
}

Array Arguments::Input(const aclTensor* tensor, const char* name, Types types) {
  return inputs_.emplace_back(Check(tensor, name, types));
}

Array Arguments::Output(const aclTensor* tensor, const char* name, Types types) {
  const Array array = Check(tensor, name, types);
  for (int64_t axis = 0; axis < array.rank() && array.count() > 0; ++axis) {
    if (array.shape[axis] > 1 && array.strides[axis] == 0) Refuse(name, "overlaps itself");
  }
  for (const Array& other : outputs_) Require(!Overlap(array, other), "two outputs overlap");
  return outputs_.emplace_back(array);
}

Array Arguments::OutputLike(const aclTensor* tensor, const char* name, const Array& model) {
  Array array = Output(tensor, name, Only(model.type));
  RequireShape(array, name, model.shape);
  return array;
}

aclnnStatus Plan(const char* function, uint64_t* size, aclOpExecutor** executor,
                 const std::function<Work(Arguments&)>& check) {
  return Call(function, [&] {
    Require(size != nullptr && executor != nullptr, "size or executor is null", kNullArgument);
    const int device = acl::CurrentDevice();
    Arguments call;
    Work work = check(call);
    int64_t written = 0;
    for (const Array& output : call.outputs_) {
      written += output.count();
      for (const Array& input : call.inputs_) {
        const bool in_place = output.data == input.data && ByteSpan(output) == ByteSpan(input);
        if (output.dense() && input.dense() && !in_place) RequireApart(output, input);
      }
    }
    if (written == 0) work = [] {};
    // It varies with the call, so that a workspace kept from another call is too small.
    *size = call.workspace_ && written > 0 ? 512 + std::min<int64_t>(written, 1 << 20) : 0;
    *executor = new aclOpExecutor{
        {"executors"}, function, device, *size, std::move(call.tensors_), std::move(work), false};
  });
}

void Expect(bool holds, const char* expectation) {
  if (!holds) throw std::runtime_error(expectation);
}

Array Mapped(Array array) {
  array.data = AccessAs<std::byte>(array.data, ByteSpan(array));
  return array;
}

}  // namespace standin::aclnn
