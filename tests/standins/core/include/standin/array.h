// Strided arrays of any element type, for stand-ins that compute. An operator reads its operands
// into dense vectors, loops over those, and writes the result with one rounding.
#pragma once

#include <cstddef>
#include <cstdint>
#include <string>
#include <vector>

namespace standin {

// In the order of promotion.
enum class Type { kBool, kI8, kU8, kI16, kU16, kI32, kU32, kI64, kU64, kF16, kBF16, kF32, kF64 };

int64_t SizeOf(Type type);
const char* NameOf(Type type);
inline bool IsFloat(Type type) { return type >= Type::kF16; }

using Shape = std::vector<int64_t>;
using Bytes = std::vector<std::byte>;

int64_t Product(const Shape& shape, size_t first = 0, size_t last = SIZE_MAX);
std::string ToString(const Shape& shape);

inline constexpr size_t kMaxRank = 8;

struct Array {
  static Array Dense(Type type, const Shape& shape, void* data);

  int64_t rank() const { return static_cast<int64_t>(shape.size()); }
  int64_t count() const { return Product(shape); }
  // Elements from the first to just past the last.
  int64_t span() const;
  bool dense() const;

  Array Broadcast(const Shape& to) const;
  Array Narrow(int64_t axis, int64_t start, int64_t length) const;
  Array MoveToEnd(int64_t axis) const;

  Type type = Type::kF32;
  Shape shape;
  Shape strides;  // In elements, never negative.
  std::byte* data = nullptr;
};

// The elements in row-major order, bit for bit.
void Pack(const Array& from, std::byte* to);
void Unpack(const std::byte* from, const Array& to);
Bytes Packed(const Array& from);

// Number is float, double, int64_t or uint64_t. Floats round to nearest even. Integers wrap, and
// floats become integers by truncation, with NaN as 0.
template <typename Number>
std::vector<Number> Read(const Array& from);
template <typename Number>
void Write(const std::vector<Number>& values, const Array& to);

// Calls `function` with a zero of the Number that holds every value of `type`.
template <typename Function>
void WithNumber(Type type, const Function& function) {
  if (IsFloat(type)) return function(double{});
  if (type == Type::kU64) return function(uint64_t{});
  function(int64_t{});
}

// Broadcasts and converts. Bits are kept if the types are equal.
void Copy(const Array& from, const Array& to);

}  // namespace standin
