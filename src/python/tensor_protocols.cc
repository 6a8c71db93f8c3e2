#include "python/tensor_protocols.h"

#include <limits>
#include <memory>
#include <optional>

#include "python/torch_abi.h"
#include "python/values.h"
#include "runtime/fail.h"

namespace infini::python {
namespace {

using Shape = rt::TensorView::Shape;
using Strides = rt::TensorView::Strides;

[[noreturn]] void FailDataType(nb::handle object) {
  FailType("its dtype must be bool, an integer of 8 to 64 bits or a float of 16 to 64 bits, in ",
           "native byte order, but is ", StrOf(nb::getattr(object, "dtype", nb::str("another"))));
}

template <typename Vector>
Vector ParseIntegers(nb::handle sequence, std::string_view name, std::int64_t lowest) {
  Vector values;
  for (const nb::handle item : ItemsOf(sequence)) {
    values.push_back(ParseInteger(item, name, lowest, std::numeric_limits<std::int64_t>::max()));
  }
  return values;
}

// `format` is in the notation of the `struct` module.
std::optional<rt::DataType> DataTypeOf(const Py_buffer& buffer) {
  using enum dlpack::TypeCode;
  std::string_view format = buffer.format;
  // Both architectures that we run on are little-endian.
  if (format.starts_with('=') || format.starts_with('<') || format.starts_with('@')) {
    format.remove_prefix(1);
  }
  if (format.size() != 1 || buffer.itemsize > 8) return std::nullopt;
  const auto with_code = [&](dlpack::TypeCode code) {
    return dlpack::FromDlpack({code, static_cast<std::uint8_t>(8 * buffer.itemsize), 1});
  };
  const auto is_among = [&](std::string_view letters) {
    return std::find(letters.begin(), letters.end(), format[0]) != letters.end();
  };
  if (is_among("fed")) return with_code(kFloat);
  if (is_among("bhilq")) return with_code(kInt);
  if (is_among("BHILQ")) return with_code(kUInt);
  return is_among("?") ? with_code(kBool) : std::nullopt;
}

nb::object CallDlpack(nb::handle object) {
  using nb::literals::operator""_a;
  const nb::object method = object.attr("__dlpack__");
  try {
    return method("max_version"_a = nb::make_tuple(dlpack::kVersion.major, dlpack::kVersion.minor));
  } catch (const nb::python_error& error) {
    // Producers from before DLPack 1.0 do not know the keyword.
    if (!error.matches(PyExc_TypeError)) throw;
  }
  return method();
}

template <typename Managed>
const Managed* Unwrap(nb::handle capsule) {
  if (PyCapsule_IsValid(capsule.ptr(), Managed::kCapsuleName) == 0) return nullptr;
  return static_cast<Managed*>(PyCapsule_GetPointer(capsule.ptr(), Managed::kCapsuleName));
}

nb::object ExportThrough(const dlpack::ExchangeTable& table, nb::handle object) {
  dlpack::ManagedTensor* managed = nullptr;
  if (table.export_managed(object.ptr(), &managed) != 0) throw nb::python_error();
  return nb::capsule(managed, dlpack::ManagedTensor::kCapsuleName, [](void* pointer) noexcept {
    auto* self = static_cast<dlpack::ManagedTensor*>(pointer);
    if (self->deleter != nullptr) self->deleter(self);
  });
}

// `object` names its device and dtype where DLPack cannot.
void ReadDescription(const dlpack::Tensor& tensor, nb::handle object, rt::TensorView& view) {
  const std::optional<rt::DataType> dtype = dlpack::FromDlpack(tensor.dtype);
  if (!dtype) FailDataType(object);
  std::optional<rt::Device> device = dlpack::FromDlpack(tensor.device);
  if (!device) {
    if (!nb::hasattr(object, "device")) {
      FailValue("DLPack device type ", static_cast<int>(tensor.device.type), " names no platform");
    }
    device = ParseDevice(object.attr("device"));
  }
  if (tensor.ndim < 0) FailValue("its rank is ", tensor.ndim);
  void* data = static_cast<char*>(tensor.data) + tensor.byte_offset;
  const Shape shape(tensor.shape, tensor.shape + tensor.ndim);
  if (tensor.strides == nullptr) {
    view = {data, shape, *dtype, *device};
  } else {
    view = {data, shape, *dtype, *device, Strides(tensor.strides, tensor.strides + tensor.ndim)};
  }
}

// A storage with no memory gives its tensors their offset as an address. Few real ones lie so low.
bool LacksMemory(nb::handle tensor, const rt::TensorView& view) {
  const auto address = reinterpret_cast<std::uintptr_t>(view.data());
  return address >> 40 == 0 && view.numel() != 0 &&
         nb::cast<std::size_t>(tensor.attr("storage_offset")()) * view.element_size() == address;
}

}  // namespace

void ReadTorch(nb::handle tensor, const dlpack::ExchangeTable* table, rt::TensorView& view) {
  if (TryReadByStableAbi(tensor, view)) return;
  // The one thing about its values that neither protocol tells.
  if (tensor.attr("is_neg")().is(Py_True)) {
    FailValue("its negation is pending; call resolve_neg() first");
  }
  dlpack::Tensor described{};
  if (table != nullptr && table->describe != nullptr &&
      table->describe(tensor.ptr(), &described) == 0) {
    ReadDescription(described, tensor, view);
  } else {
    // The table refuses devices that DLPack has no number for.
    PyErr_Clear();
    ReadDataPtr(tensor, view);
  }
  if (LacksMemory(tensor, view)) FailValue("its storage holds no memory");
}

// The capsule is left unconsumed, so it calls the producer's deleter when it dies.
nb::object ReadDlpack(nb::handle object, const dlpack::ExchangeTable* table, rt::TensorView& view,
                      Access& access) {
  nb::object capsule = table != nullptr ? ExportThrough(*table, object) : CallDlpack(object);
  if (const auto* managed = Unwrap<dlpack::ManagedTensor>(capsule)) {
    if (managed->version.major != dlpack::kVersion.major) {
      FailType("its DLPack major version must be ", dlpack::kVersion.major, ", but is ",
               managed->version.major);
    }
    ReadDescription(managed->tensor, object, view);
    // What is written to a copy would be lost.
    if ((managed->flags & (dlpack::kReadOnly | dlpack::kIsCopied)) != 0) access = Access::kReadOnly;
  } else if (const auto* legacy = Unwrap<dlpack::LegacyManagedTensor>(capsule)) {
    ReadDescription(legacy->tensor, object, view);
  } else {
    FailType("its __dlpack__ must return an unused DLPack capsule, but returned ",
             TypeNameOf(capsule));
  }
  return capsule;
}

void ReadDataPtr(nb::handle object, rt::TensorView& view) {
  const rt::Device device = ParseDevice(object.attr("device"));
  const rt::DataType dtype = ParseDataType(object.attr("dtype"));
  view = {ParsePointer(object.attr("data_ptr")(), "data_ptr()"),
          ParseIntegers<Shape>(object.attr("shape"), "each extent", 0), dtype, device,
          ParseIntegers<Strides>(object.attr("stride")(), "each stride",
                                 std::numeric_limits<std::int64_t>::min())};
}

// An array keeps its memory while it is referred to, so the buffer need not be held.
Access ReadNumpy(nb::handle array, rt::TensorView& view) {
  Py_buffer buffer;
  if (PyObject_GetBuffer(array.ptr(), &buffer, PyBUF_RECORDS_RO) != 0) {
    PyErr_Clear();
    FailDataType(array);
  }
  const std::unique_ptr<Py_buffer, void (*)(Py_buffer*)> release(&buffer, PyBuffer_Release);
  const std::optional<rt::DataType> dtype = DataTypeOf(buffer);
  if (!dtype) FailDataType(array);
  Strides strides(buffer.strides, buffer.strides + buffer.ndim);
  for (int axis = 0; axis < buffer.ndim; ++axis) {
    if (buffer.shape[axis] > 1 && strides[axis] % buffer.itemsize != 0) {
      FailValue("its strides must be whole ", buffer.itemsize, "-byte elements, but axis ", axis,
                " steps by ", strides[axis], " bytes");
    }
    strides[axis] /= buffer.itemsize;
  }
  view = {buffer.buf, Shape(buffer.shape, buffer.shape + buffer.ndim), *dtype, rt::Device(),
          strides};
  return buffer.readonly != 0 ? Access::kReadOnly : Access::kWritable;
}

}  // namespace infini::python
