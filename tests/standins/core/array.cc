#include "standin/array.h"

#include <algorithm>
#include <bit>
#include <cmath>
#include <cstring>
#include <type_traits>

namespace standin {
namespace {

template <int kFractionBits>
struct Float16 {
  static constexpr int kBias = (1 << (14 - kFractionBits)) - 1;
  static constexpr int kShift = 52 - kFractionBits;
  static constexpr uint64_t kInfinity = 0x7fff >> kFractionBits << kFractionBits;
  static constexpr uint64_t kSmallestNormal = 1 << kFractionBits;
  static constexpr uint64_t kRebias = uint64_t{1023 - kBias} << 52;
  static constexpr double kSmallest =
      std::bit_cast<double>(uint64_t{1024 - kBias - kFractionBits} << 52);

  explicit Float16(double value) {
    const double magnitude = std::fabs(value);
    uint64_t rounded = kInfinity | kSmallestNormal >> 1;
    if (magnitude < kSmallest * kSmallestNormal) {
      rounded = static_cast<uint64_t>(std::nearbyint(magnitude / kSmallest));
    } else if (!std::isnan(value)) {
      const uint64_t wide = std::bit_cast<uint64_t>(magnitude) - kRebias;
      const uint64_t tie = (uint64_t{1} << (kShift - 1)) - 1 + (wide >> kShift & 1);
      rounded = std::min((wide + tie) >> kShift, kInfinity);
    }
    bits = static_cast<uint16_t>(rounded | (std::signbit(value) ? 0x8000 : 0));
  }

  double value() const {
    const uint64_t rest = bits & 0x7fff;
    double magnitude = std::bit_cast<double>((rest << kShift) + kRebias);
    if (rest < kSmallestNormal) magnitude = static_cast<double>(rest) * kSmallest;
    if (rest >= kInfinity) magnitude = rest == kInfinity ? INFINITY : NAN;
    return std::bit_cast<double>(std::bit_cast<uint64_t>(magnitude) | (bits ^ rest) << 48);
  }

  uint16_t bits;
};

// Any byte but 0 is true.
struct Bool {
  explicit Bool(double value) : bits(value != 0) {}
  double value() const { return bits != 0; }
  uint8_t bits;
};

template <typename Function>
void WithElement(Type type, const Function& function) {
  switch (type) {
    case Type::kBool:
      return function(Bool(0));
    case Type::kI8:
      return function(int8_t{});
    case Type::kU8:
      return function(uint8_t{});
    case Type::kI16:
      return function(int16_t{});
    case Type::kU16:
      return function(uint16_t{});
    case Type::kI32:
      return function(int32_t{});
    case Type::kU32:
      return function(uint32_t{});
    case Type::kI64:
      return function(int64_t{});
    case Type::kU64:
      return function(uint64_t{});
    case Type::kF16:
      return function(Float16<10>(0));
    case Type::kBF16:
      return function(Float16<7>(0));
    case Type::kF32:
      return function(float{});
    case Type::kF64:
      return function(double{});
  }
}

template <typename To, typename From>
To Convert(From from) {
  if constexpr (std::is_class_v<From>) {
    return Convert<To>(from.value());
  } else if constexpr (std::is_class_v<To>) {
    return To(static_cast<double>(from));
  } else if constexpr (std::is_integral_v<To> && std::is_floating_point_v<From>) {
    if (from >= 0) return static_cast<To>(from < 0x1p64 ? static_cast<uint64_t>(from) : UINT64_MAX);
    if (from < 0) return static_cast<To>(from > -0x1p63 ? static_cast<int64_t>(from) : INT64_MIN);
    return 0;
  } else {
    return static_cast<To>(from);
  }
}

template <size_t kSize>
void MoveElements(const std::byte* from, int64_t from_step, std::byte* to, int64_t to_step,
                  int64_t count) {
  for (int64_t i = 0; i < count; ++i) {
    std::memcpy(to + i * to_step * kSize, from + i * from_step * kSize, kSize);
  }
}

void MoveRun(const std::byte* from, int64_t from_step, std::byte* to, int64_t to_step,
             int64_t count, int64_t size) {
  if (from_step == 1 && to_step == 1) {
    std::memmove(to, from, count * size);
    return;
  }
  constexpr decltype(&MoveElements<1>) kMoves[] = {MoveElements<1>, MoveElements<2>,
                                                   MoveElements<4>, MoveElements<8>};
  kMoves[std::countr_zero(static_cast<uint64_t>(size))](from, from_step, to, to_step, count);
}

// Calls visit(first byte, step, count, elements before) for each longest evenly spaced run.
template <typename Visit>
void ForEachRun(const Array& array, const Visit& visit) {
  const int64_t total = array.count();
  int64_t outer = array.rank();
  int64_t count = 1;
  int64_t step = 1;
  for (; outer > 0; --outer) {
    if (array.shape[outer - 1] == 1) continue;
    if (count == 1) step = array.strides[outer - 1];
    if (array.strides[outer - 1] != step * count) break;
    count *= array.shape[outer - 1];
  }
  const int64_t size = SizeOf(array.type);
  int64_t index[kMaxRank] = {};
  int64_t offset = 0;
  for (int64_t done = 0; done < total; done += count) {
    visit(array.data + offset * size, step, count, done);
    for (int64_t axis = outer - 1; axis >= 0; --axis) {
      offset += array.strides[axis];
      if (++index[axis] < array.shape[axis]) break;
      offset -= array.strides[axis] * array.shape[axis];
      index[axis] = 0;
    }
  }
}

}  // namespace

int64_t SizeOf(Type type) {
  constexpr int64_t kSizes[] = {1, 1, 1, 2, 2, 4, 4, 8, 8, 2, 2, 4, 8};
  return kSizes[static_cast<int>(type)];
}

const char* NameOf(Type type) {
  constexpr const char* kNames[] = {"bool",     "int8",    "uint8",  "int16",  "uint16",
                                    "int32",    "uint32",  "int64",  "uint64", "float16",
                                    "bfloat16", "float32", "float64"};
  return kNames[static_cast<int>(type)];
}

int64_t Product(const Shape& shape, size_t first, size_t last) {
  int64_t product = 1;
  for (size_t i = first; i < std::min(last, shape.size()); ++i) product *= shape[i];
  return product;
}

std::string ToString(const Shape& shape) {
  std::string text;
  for (const int64_t extent : shape) text += (text.empty() ? "" : ", ") + std::to_string(extent);
  return '[' + text + ']';
}

Array Array::Dense(Type type, const Shape& shape, void* data) {
  Array array{type, shape, shape, static_cast<std::byte*>(data)};
  for (size_t i = 0; i < shape.size(); ++i) array.strides[i] = Product(shape, i + 1);
  return array;
}

int64_t Array::span() const {
  if (count() == 0) return 0;
  int64_t span = 1;
  for (size_t i = 0; i < shape.size(); ++i) span += (shape[i] - 1) * strides[i];
  return span;
}

bool Array::dense() const {
  for (size_t i = 0; i < shape.size(); ++i) {
    if (shape[i] != 1 && strides[i] != Product(shape, i + 1)) return count() == 0;
  }
  return true;
}

Array Array::Broadcast(const Shape& to) const {
  Array array{type, to, Shape(to.size()), data};
  for (size_t i = 0; i < shape.size(); ++i) {
    if (shape[i] != 1) array.strides[to.size() - shape.size() + i] = strides[i];
  }
  return array;
}

Array Array::Narrow(int64_t axis, int64_t start, int64_t length) const {
  Array array = *this;
  array.data += start * strides[axis] * SizeOf(type);
  array.shape[axis] = length;
  return array;
}

Array Array::MoveToEnd(int64_t axis) const {
  Array array = *this;
  if (shape.empty()) return array;
  for (Shape* values : {&array.shape, &array.strides}) {
    std::rotate(values->begin() + axis, values->begin() + axis + 1, values->end());
  }
  return array;
}

void Pack(const Array& from, std::byte* to) {
  const int64_t size = SizeOf(from.type);
  ForEachRun(from, [&](const std::byte* run, int64_t step, int64_t count, int64_t done) {
    MoveRun(run, step, to + done * size, 1, count, size);
  });
}

void Unpack(const std::byte* from, const Array& to) {
  const int64_t size = SizeOf(to.type);
  ForEachRun(to, [&](std::byte* run, int64_t step, int64_t count, int64_t done) {
    MoveRun(from + done * size, 1, run, step, count, size);
  });
}

Bytes Packed(const Array& from) {
  Bytes bytes(from.count() * SizeOf(from.type));
  Pack(from, bytes.data());
  return bytes;
}

template <typename Number>
std::vector<Number> Read(const Array& from) {
  const Bytes packed = from.dense() ? Bytes() : Packed(from);
  const void* data = packed.empty() ? from.data : packed.data();
  std::vector<Number> values(from.count());
  WithElement(from.type, [&]<typename Element>(Element) {
    const auto* element = static_cast<const Element*>(data);
    for (Number& value : values) value = Convert<Number>(*element++);
  });
  return values;
}

template <typename Number>
void Write(const std::vector<Number>& values, const Array& to) {
  Bytes packed(to.dense() ? 0 : to.count() * SizeOf(to.type));
  void* data = packed.empty() ? to.data : packed.data();
  WithElement(to.type, [&]<typename Element>(Element) {
    auto* element = static_cast<Element*>(data);
    for (const Number value : values) *element++ = Convert<Element>(value);
  });
  if (!packed.empty()) Unpack(packed.data(), to);
}

template std::vector<float> Read(const Array&);
template std::vector<double> Read(const Array&);
template std::vector<int64_t> Read(const Array&);
template std::vector<uint64_t> Read(const Array&);
template void Write(const std::vector<float>&, const Array&);
template void Write(const std::vector<double>&, const Array&);
template void Write(const std::vector<int64_t>&, const Array&);
template void Write(const std::vector<uint64_t>&, const Array&);

void Copy(const Array& from, const Array& to) {
  const Array source = from.Broadcast(to.shape);
  if (from.type == to.type) return Unpack(Packed(source).data(), to);
  WithNumber(from.type, [&]<typename Number>(Number) { Write(Read<Number>(source), to); });
}

}  // namespace standin
