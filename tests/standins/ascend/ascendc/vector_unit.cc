// Vector instructions, and their order with each other and with the scalar unit. The vendor's
// compiler can insert these waits itself; here a kernel has to spell them out.
#include <algorithm>
#include <cmath>
#include <numeric>

#include "runtime/half.h"
#include "vector_core.h"

namespace ascendc_model {
namespace {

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
    } else {
      out[i] = operation == Operation::kAdd ? a[i] + other : a[i] * other;
    }
  }
}

void Convert(const Local& to, const Local& from, Rounding rounding, std::int64_t count) {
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

float ReadScalar(const Local& from) {
  Require(ThisCore().scalar_may_read, "GetValue after vector work needs a V_S flag");
  ThisCore().vector_may_run = false;
  const std::size_t within = from.offset % kBlockBytes;
  const Local block{from.buffer, from.lease, from.offset - within, from.type};
  return *reinterpret_cast<const float*>(BytesOf(block, kBlockBytes) + within);
}

void VectorBarrier() { ThisCore().unfinished.clear(); }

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
