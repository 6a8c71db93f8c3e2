#include "arguments.h"

#include <algorithm>

#include "standin_acl.h"

namespace standin::aclnn {

void Require(bool holds, const char* expectation, aclnnStatus code) {
  acl::Require(holds, code, expectation);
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

const Value& Scalar(const aclScalar* scalar, const char* name) {
  RequireLive(scalar, name);
  return scalar->value;
}

const aclTensor* SoleMember(const aclTensorList* list, const char* name) {
  RequireLive(list, name);
  Require(list->tensors.size() == 1, "only lists of one tensor are modelled");
  return list->tensors[0];
}

double RealFor(Type type, const Value& scalar) {
  return type == Type::kF64 ? scalar.real : static_cast<float>(scalar.real);
}

Array Arguments::Check(const aclTensor* tensor, const char* name, Types types) {
  tensors_.push_back({tensor, RequireLive(tensor, name)});
  const Array& array = tensor->array;
  RequireType(array, name, types);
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
  RequireWritable(array, name);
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
  return CheckedCall(function, kInvalidArgument, [&] {
    Require(size != nullptr && executor != nullptr, "size or executor is null", kNullArgument);
    const int device = acl::CurrentDevice();
    Arguments call;
    Work work = check(call);
    int64_t written = 0;
    for (const Array& output : call.outputs_) {
      written += output.count();
      for (const Array& input : call.inputs_) RequireApartOrInPlace(output, input);
    }
    if (written == 0) work = [] {};
    // It varies with the call, so that a workspace kept from another call is too small.
    *size = call.workspace_ && written > 0 ? 512 + call.extra_ + std::min<int64_t>(written, 1 << 20)
                                           : 0;
    *executor = new aclOpExecutor{
        {"executors"}, function, device, *size, std::move(call.tensors_), std::move(work), false};
  });
}

}  // namespace standin::aclnn
