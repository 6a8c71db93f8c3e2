// Vector instructions, and their order with each other and with the scalar unit. The vendor's
// compiler can insert these waits itself; here a kernel has to spell them out.
#include <algorithm>
#include <cmath>
#include <numeric>

#include "runtime/half.h"
#include "vector_core.h"

namespace ascendc_model {
namespace {

constexpr std::int64_t kFloatsPerBlock = 8;
constexpr std::int64_t kFloatsPerRepeat = 64;

// The operands of one instruction.
class Instruction {
 public:
  explicit Instruction(std::int64_t count) {
    Require(count > 0, "an instruction needs a positive count");
    Require(ThisCore().vector_may_run, "vector work after GetValue needs an S_V flag");
    ThisCore().scalar_may_read = false;
  }

  template <typename T>
  T* Use(const Local& tensor, std::int64_t count, bool writes) {
    const Buffer& buffer = BufferOf(tensor);
    Require(buffer.position != Position::kInput || buffer.stage == Stage::kDequeued,
            "a VECIN tensor must pass through its queue before it is computed on");
    Require(buffer.position != Position::kOutput || buffer.stage == Stage::kAllocated,
            "a VECOUT tensor must be computed before it is queued");
    std::byte* begin = BytesOf(tensor, count * sizeof(T));
    const Access access{begin, begin + count * sizeof(T), writes};
    std::vector<Access>& unfinished = ThisCore().unfinished;
    for (std::size_t index = 0; index < unfinished.size(); ++index) {
      const Access& other = unfinished[index];
      if (other.begin >= access.end || access.begin >= other.end) continue;
      if (!writes && !other.writes) continue;
      Require(index >= earlier_, "dependent vector instructions need a PipeBarrier");
      Require(other.begin == access.begin && other.end == access.end, "operands overlap in part");
    }
    unfinished.push_back(access);
    return reinterpret_cast<T*>(begin);
  }

  float* Floats(const Local& tensor, std::int64_t count, bool writes) {
    Require(tensor.type != Type::kBFloat16, "there is no bf16 arithmetic");
    Require(tensor.type == Type::kFloat, "the stand-in has no f16 arithmetic");
    return Use<float>(tensor, count, writes);
  }

 private:
  std::size_t earlier_ = ThisCore().unfinished.size();
};

template <typename To, typename From>
void ConvertAs(const Local& to, const Local& from, std::int64_t count) {
  Instruction instruction(count);
  const From* source = instruction.Use<From>(from, count, false);
  std::transform(source, source + count, instruction.Use<To>(to, count, true),
                 [](From value) { return static_cast<To>(value); });
}

float TreeSum(const float* values, std::int64_t count) {
  if (count == 1) return *values;
  return TreeSum(values, count / 2) + TreeSum(values + count / 2, count - count / 2);
}

}  // namespace

void Compute(Operation operation, const Local& to, const Local& left, const Local* right,
             float scalar, std::int64_t count) {
  Instruction instruction(count);
  const float* a = instruction.Floats(left, count, false);
  const float* b = right != nullptr ? instruction.Floats(*right, count, false) : nullptr;
  float* out = instruction.Floats(to, count, true);
  for (std::int64_t i = 0; i < count; ++i) {
    const float other = b != nullptr ? b[i] : scalar;
    if (operation == Operation::kRoot) {
      out[i] = std::sqrt(a[i]);
    } else if (operation == Operation::kExp || operation == Operation::kLog) {
      out[i] = operation == Operation::kExp ? std::exp(a[i]) : std::log(a[i]);
    } else {
      out[i] = operation == Operation::kAdd ? a[i] + other : a[i] * other;
    }
  }
}

void Convert(const Local& to, const Local& from, Rounding rounding, std::int64_t count) {
  if (from.type == Type::kByte) {
    Require(to.type == Type::kHalf && rounding == Rounding::kNone,
            "bytes become only f16, with CAST_NONE");
    Instruction instruction(count);
    const auto* bytes = instruction.Use<std::uint8_t>(from, count, false);
    std::transform(bytes, bytes + count, instruction.Use<infini::Float16>(to, count, true),
                   [](std::uint8_t byte) { return infini::Float16(static_cast<float>(byte)); });
    return;
  }
  if (rounding == Rounding::kDown) {
    Instruction instruction(count);
    const float* values = instruction.Floats(from, count, false);
    std::transform(values, values + count, instruction.Floats(to, count, true),
                   [](float value) { return std::floor(value); });
    return;
  }
  Require((to.type == Type::kFloat) != (from.type == Type::kFloat),
          "Cast goes between f32 and a 16-bit type");
  if (to.type == Type::kFloat) {
    Require(rounding == Rounding::kNone, "widening takes CAST_NONE");
    (from.type == Type::kHalf ? ConvertAs<float, infini::Float16>
                              : ConvertAs<float, infini::BFloat16>)(to, from, count);
    return;
  }
  Require(rounding != Rounding::kAway, "CAST_ROUND does not round ties to even");
  Require(rounding != Rounding::kNone || to.type == Type::kHalf, "f32 to bf16 has no CAST_NONE");
  (to.type == Type::kHalf ? ConvertAs<infini::Float16, float>
                          : ConvertAs<infini::BFloat16, float>)(to, from, count);
}

// A tree within each repeat, then the repeats in order, as on the chip.
void Sum(const Local& to, const Local& from, const Local& scratch, std::int64_t count) {
  Instruction instruction(count);
  const float* values = instruction.Floats(from, count, false);
  const std::int64_t repeats = (count + kFloatsPerRepeat - 1) / kFloatsPerRepeat;
  float* partial = instruction.Floats(scratch, (repeats + 7) / 8 * 8, true);
  for (std::int64_t repeat = 0; repeat < repeats; ++repeat) {
    const std::int64_t start = repeat * kFloatsPerRepeat;
    partial[repeat] = TreeSum(values + start, std::min(kFloatsPerRepeat, count - start));
  }
  *instruction.Floats(to, 1, true) = std::accumulate(partial, partial + repeats, 0.0F);
}

// What a chip makes of NaN is not documented. Here it is passed over, which hides it best.
void Max(const Local& to, const Local& from, const Local& scratch, std::int64_t count) {
  Instruction instruction(count);
  const float* values = instruction.Floats(from, count, false);
  instruction.Floats(scratch, (count + kFloatsPerRepeat - 1) / kFloatsPerRepeat * 2 + 8, true);
  // The second would be its index.
  *instruction.Floats(to, 2, true) = std::accumulate(
      values, values + count, NAN, [](float a, float b) { return std::fmax(a, b); });
}

void Fill(const Local& to, float value, std::int64_t count) {
  std::fill_n(Instruction(count).Floats(to, count, true), count, value);
}

void Gather(const Local& to, const Local& from, const Local& places, std::int64_t count) {
  Instruction instruction(count);
  const auto* offsets = instruction.Use<std::uint32_t>(places, count, false);
  const std::int64_t reach = *std::max_element(offsets, offsets + count) / sizeof(float) + 1;
  const float* values = instruction.Floats(from, reach, false);
  float* out = instruction.Floats(to, count, true);
  Require(out != values, "Gather cannot work in place");
  for (std::int64_t i = 0; i < count; ++i) {
    Require(offsets[i] % sizeof(float) == 0, "Gather's offsets must be whole elements");
    out[i] = values[offsets[i] / sizeof(float)];
  }
}

void Select(const Local& to, const Local& bits, const Local& from, float other,
            std::int64_t count) {
  Instruction instruction(count);
  Require(ThisCore().used_bytes <= std::size_t{184} << 10, "Select needs the last 8 KiB");
  const auto* mask = instruction.Use<std::uint8_t>(bits, (count + 7) / 8, false);
  const float* values = instruction.Floats(from, count, false);
  float* out = instruction.Floats(to, count, true);
  for (std::int64_t i = 0; i < count; ++i)
    out[i] = (mask[i / 8] >> i % 8 & 1) != 0 ? values[i] : other;
}

void Spread(const Local& to, const Local& from, std::int64_t repeats) {
  Instruction instruction(repeats);
  const float* values = instruction.Floats(from, repeats * kFloatsPerBlock, false);
  float* out = instruction.Floats(to, repeats * kFloatsPerRepeat, true);
  for (std::int64_t i = 0; i < repeats * kFloatsPerRepeat; ++i)
    out[i] = values[i / kFloatsPerBlock];
}

void MultiplyRepeats(const Local& to, const Local& left, const Local& right, std::int64_t count,
                     std::int64_t repeats, const Steps& steps) {
  Require(count >= 1 && count <= kFloatsPerRepeat, "a repeat has 1 to 64 floats");
  Instruction instruction(repeats);
  const auto place = [&](int operand, std::int64_t repeat, std::int64_t i) -> std::int64_t {
    const std::size_t block =
        repeat * steps.repeat[operand] + i / kFloatsPerBlock * steps.block[operand];
    return block * kFloatsPerBlock + i % kFloatsPerBlock;
  };
  const auto reach = [&](int operand) { return place(operand, repeats - 1, count - 1) + 1; };
  const float* a = instruction.Floats(left, reach(1), false);
  const float* b = instruction.Floats(right, reach(2), false);
  float* out = instruction.Floats(to, reach(0), true);
  for (std::int64_t repeat = 0; repeat < repeats; ++repeat) {
    for (std::int64_t i = 0; i < count; ++i) {
      out[place(0, repeat, i)] = a[place(1, repeat, i)] * b[place(2, repeat, i)];
    }
  }
}

void* ScalarPlace(const Local& tensor) {
  Require(ThisCore().scalar_may_read,
          "GetValue or SetValue after other work needs a V_S flag or a barrier");
  ThisCore().vector_may_run = false;
  const std::size_t within = tensor.offset % kBlockBytes;
  const Local block{tensor.buffer, tensor.lease, tensor.offset - within, tensor.type};
  return BytesOf(block, kBlockBytes) + within;
}

void VectorBarrier() { ThisCore().unfinished.clear(); }

void FullBarrier() {
  VectorBarrier();
  ThisCore().scalar_may_read = ThisCore().vector_may_run = true;
}

void Set(Flag flag) {
  bool& is_set = ThisCore().flags[static_cast<int>(flag)];
  Require(!is_set, "a flag was set twice");
  is_set = true;
}

void Wait(Flag flag) {
  Core& core = ThisCore();
  bool& is_set = core.flags[static_cast<int>(flag)];
  Require(is_set, "WaitFlag without SetFlag would wait for ever");
  is_set = false;
  if (flag == Flag::kScalarToVector) {
    core.vector_may_run = true;
    return;
  }
  core.scalar_may_read = true;
  core.unfinished.clear();
}

}  // namespace ascendc_model
