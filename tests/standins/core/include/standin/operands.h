// Arrays in device memory, for stand-ins of operator libraries: the checks at a call, and the way
// to their elements from queued work.
#pragma once

#include <functional>
#include <string>
#include <vector>

#include "standin/array.h"
#include "standin/core.h"

namespace standin {

using Types = uint32_t;
constexpr Types Only(Type type) { return 1U << static_cast<int>(type); }

inline constexpr Types kHalves = Only(Type::kF16) | Only(Type::kBF16);
inline constexpr Types kFloats = kHalves | Only(Type::kF32);
inline constexpr Types kReals = kFloats | Only(Type::kF64);
inline constexpr Types kIndices = Only(Type::kI32) | Only(Type::kI64);
inline constexpr Types kNumbers =
    kReals | kIndices | Only(Type::kI8) | Only(Type::kU8) | Only(Type::kI16);
inline constexpr Types kNumbersAndBool = kNumbers | Only(Type::kBool);
inline constexpr Types kAnyType = ~Types{0};

struct Value {
  Type type = Type::kI64;
  double real = 0;
  int64_t whole = 0;
};

// Reads host memory.
Value ValueAt(const void* data, Type type);

// As `Call`, with `code` as the answer to the checks below.
int CheckedCall(const char* name, int code, const std::function<void()>& body);

[[noreturn]] void Refuse(const char* name, const std::string& problem);
void RequireType(const Array& array, const char* name, Types types);
void RequireShape(const Array& array, const char* name, const Shape& shape);
void RequireContiguous(const Array& array, const char* name);
void RequireWritable(const Array& array, const char* name);
// For operators that read elements other than the one that they write.
void RequireApart(const Array& output, const Array& input);
// For the others.
void RequireApartOrInPlace(const Array& output, const Array& input);
Shape BroadcastShapes(const Shape& a, const Shape& b);
// The shape of `table` with one slice for each index.
Shape IndexedShape(const Array& table, int64_t axis, const Array& index);

int64_t ByteSpan(const Array& array);
// Strided arrays may interleave, so they count only if they start at the same place.
bool Overlap(const Array& a, const Array& b);

// Names `function` in the work's faults. The workspace is spoilt before and after the work, and so
// is an operand that lies in it.
Work WithWorkspace(std::string function, void* workspace, size_t size, int device, Work work);

// The rest is for work, which runs on the stream.

// Records a fault and abandons the work: the vendor does not check this, and would go wrong
// silently.
void Expect(bool holds, const char* expectation);
// The array as the host can reach it. A fault if its memory has been freed.
Array Mapped(Array array);

template <typename Number>
std::vector<Number> Load(const Array& array) {
  return Read<Number>(Mapped(array));
}

template <typename Number>
void Store(const std::vector<Number>& values, const Array& array) {
  Write(values, Mapped(array));
}

}  // namespace standin
