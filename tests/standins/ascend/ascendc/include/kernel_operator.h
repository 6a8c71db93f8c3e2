// A stand-in for the part of AscendC that the kernels use, as on 910B and 910C, written from the
// vendor's API reference. What that forbids fails to compile here, or fails the launch.
#pragma once

#include <cstdint>
#include <type_traits>

#include "ascendc_model.h"

// NOLINTBEGIN(bugprone-reserved-identifier,bugprone-macro-parentheses): the vendor's names.
#define __global__
#define __aicore__
#define __gm__
#define GM_ADDR uint8_t*
// NOLINTEND(bugprone-reserved-identifier,bugprone-macro-parentheses)

enum KernelMetaType { KERNEL_TYPE_AIV_ONLY };
#define KERNEL_TASK_TYPE_DEFAULT(type) static_assert((type) == KERNEL_TYPE_AIV_ONLY)

enum pipe_t { PIPE_V, PIPE_ALL };

// Storage only, so that scalar arithmetic on them does not compile.
struct half {
  uint16_t bits;
};
struct bfloat16_t {
  uint16_t bits;
};

namespace AscendC {

enum class TPosition { VECIN, VECOUT, VECCALC };
enum class RoundMode { CAST_NONE, CAST_RINT, CAST_ROUND, CAST_FLOOR };
enum class SELMODE { VSEL_TENSOR_SCALAR_MODE };
enum class HardEvent { V_S, S_V };
using TEventID = int8_t;

namespace detail {

namespace model = ascendc_model;

template <typename T>
constexpr model::Type TypeOf() {
  if constexpr (std::is_same_v<T, float>) {
    return model::Type::kFloat;
  } else if constexpr (std::is_same_v<T, half>) {
    return model::Type::kHalf;
  } else if constexpr (std::is_same_v<T, uint8_t>) {
    return model::Type::kByte;
  } else if constexpr (std::is_same_v<T, int32_t> || std::is_same_v<T, uint32_t>) {
    return model::Type::kWord;
  } else {
    static_assert(std::is_same_v<T, bfloat16_t>, "the stand-in lacks this type");
    return model::Type::kBFloat16;
  }
}

}  // namespace detail

inline int64_t GetBlockIdx() { return ascendc_model::BlockIndex(); }
inline int64_t GetBlockNum() { return ascendc_model::BlockCount(); }

template <typename T>
struct GlobalTensor {
  void SetGlobalBuffer(T* buffer, uint64_t count) { place = {buffer, count * sizeof(T)}; }

  T GetValue(uint64_t index) const {
    return *static_cast<const T*>(ascendc_model::GlobalPlace(place, index * sizeof(T), sizeof(T)));
  }

  ascendc_model::Global place;
};

template <typename T>
struct LocalTensor {
  LocalTensor operator[](uint32_t offset) const {
    return {{place.buffer, place.lease, place.offset + offset * sizeof(T), place.type}};
  }

  template <typename U>
  LocalTensor<U> ReinterpretCast() const {
    return {{place.buffer, place.lease, place.offset, detail::TypeOf<U>()}};
  }

  T GetValue(uint32_t index) const {
    return *static_cast<T*>(ascendc_model::ScalarPlace((*this)[index].place));
  }

  void SetValue(uint32_t index, T value) const {
    *static_cast<T*>(ascendc_model::ScalarPlace((*this)[index].place)) = value;
  }

  ascendc_model::Local place;
};

template <TPosition kPosition, int32_t kDepth>
class TQue {
 public:
  template <typename T>
  LocalTensor<T> AllocTensor() {
    return {ascendc_model::Allocate(id_, detail::TypeOf<T>())};
  }

  template <typename T>
  bool EnQue(const LocalTensor<T>& tensor) {
    ascendc_model::Enqueue(id_, tensor.place);
    return true;
  }

  template <typename T>
  LocalTensor<T> DeQue() {
    return {ascendc_model::Dequeue(id_, detail::TypeOf<T>())};
  }

  template <typename T>
  void FreeTensor(LocalTensor<T>& tensor) {
    ascendc_model::Free(id_, tensor.place);
  }

 private:
  static_assert(kPosition != TPosition::VECCALC && kDepth > 0);
  friend class TPipe;
  int id_ = -1;
};

template <TPosition kPosition>
class TBuf {
 public:
  template <typename T>
  LocalTensor<T> Get() {
    return whole_.template ReinterpretCast<T>();
  }

 private:
  static_assert(kPosition == TPosition::VECCALC);
  friend class TPipe;
  LocalTensor<float> whole_;
};

class TPipe {
 public:
  TPipe() { ascendc_model::OpenPipe(); }

  template <TPosition kPosition, int32_t kDepth>
  bool InitBuffer(TQue<kPosition, kDepth>& queue, uint8_t buffers, uint32_t bytes) {
    using ascendc_model::Position;
    const Position position = kPosition == TPosition::VECIN ? Position::kInput : Position::kOutput;
    queue.id_ = ascendc_model::MakeQueue(position, kDepth, buffers, bytes);
    return true;
  }

  template <TPosition kPosition>
  bool InitBuffer(TBuf<kPosition>& buffer, uint32_t bytes) {
    const int queue = ascendc_model::MakeQueue(ascendc_model::Position::kScratch, 0, 1, bytes);
    buffer.whole_ = {ascendc_model::Allocate(queue, ascendc_model::Type::kFloat)};
    return true;
  }

  TEventID FetchEventID(HardEvent /*event*/) { return 0; }
};

template <pipe_t kPipe>
void PipeBarrier() {
  (kPipe == PIPE_ALL ? ascendc_model::FullBarrier : ascendc_model::VectorBarrier)();
}

template <HardEvent kEvent>
void SetFlag(int32_t /*event*/) {
  ascendc_model::Set(static_cast<ascendc_model::Flag>(kEvent));
}

template <HardEvent kEvent>
void WaitFlag(int32_t /*event*/) {
  ascendc_model::Wait(static_cast<ascendc_model::Flag>(kEvent));
}

// A gap counts bytes in global memory, and blocks of 32 bytes in the unified buffer.
struct DataCopyExtParams {
  uint16_t blockCount;
  uint32_t blockLen;
  uint32_t srcStride;
  uint32_t dstStride;
  uint32_t rsv;
};

template <typename T>
struct DataCopyPadExtParams {
  bool isPad = false;
  uint8_t leftPadding = 0;
  uint8_t rightPadding = 0;
  T paddingValue{};
};

template <typename T>
void DataCopyPad(const LocalTensor<T>& to, const GlobalTensor<T>& from,
                 const DataCopyExtParams& copy, const DataCopyPadExtParams<T>& pad) {
  ascendc_model::Load(to.place, from.place,
                      {copy.blockCount, copy.blockLen, copy.dstStride, copy.srcStride},
                      pad.leftPadding != 0 || pad.rightPadding != 0);
}

template <typename T>
void DataCopyPad(const GlobalTensor<T>& to, const LocalTensor<T>& from,
                 const DataCopyExtParams& copy) {
  ascendc_model::Store(to.place, from.place,
                       {copy.blockCount, copy.blockLen, copy.srcStride, copy.dstStride});
}

template <typename To, typename From>
void Cast(const LocalTensor<To>& to, const LocalTensor<From>& from, const RoundMode& mode,
          uint32_t count) {
  ascendc_model::Convert(to.place, from.place, static_cast<ascendc_model::Rounding>(mode), count);
}

template <typename T>
void Add(const LocalTensor<T>& to, const LocalTensor<T>& a, const LocalTensor<T>& b,
         const int32_t& count) {
  ascendc_model::Compute(ascendc_model::Operation::kAdd, to.place, a.place, &b.place, 0, count);
}

template <typename T>
void Mul(const LocalTensor<T>& to, const LocalTensor<T>& a, const LocalTensor<T>& b,
         const int32_t& count) {
  ascendc_model::Compute(ascendc_model::Operation::kMultiply, to.place, a.place, &b.place, 0,
                         count);
}

template <typename T>
void Adds(const LocalTensor<T>& to, const LocalTensor<T>& a, const T& b, const int32_t& count) {
  ascendc_model::Compute(ascendc_model::Operation::kAdd, to.place, a.place, nullptr, b, count);
}

template <typename T>
void Muls(const LocalTensor<T>& to, const LocalTensor<T>& a, const T& b, const int32_t& count) {
  ascendc_model::Compute(ascendc_model::Operation::kMultiply, to.place, a.place, nullptr, b, count);
}

template <typename T>
void Sqrt(const LocalTensor<T>& to, const LocalTensor<T>& a, const int32_t& count) {
  ascendc_model::Compute(ascendc_model::Operation::kRoot, to.place, a.place, nullptr, 0, count);
}

template <typename T>
void ReduceSum(const LocalTensor<T>& to, const LocalTensor<T>& from, const LocalTensor<T>& scratch,
               int32_t count) {
  ascendc_model::Sum(to.place, from.place, scratch.place, count);
}

template <typename T>
void ReduceMax(const LocalTensor<T>& to, const LocalTensor<T>& from, const LocalTensor<T>& scratch,
               int32_t count) {
  ascendc_model::Max(to.place, from.place, scratch.place, count);
}

template <typename T>
void Exp(const LocalTensor<T>& to, const LocalTensor<T>& a, const int32_t& count) {
  ascendc_model::Compute(ascendc_model::Operation::kExp, to.place, a.place, nullptr, 0, count);
}

template <typename T>
void Ln(const LocalTensor<T>& to, const LocalTensor<T>& a, const int32_t& count) {
  ascendc_model::Compute(ascendc_model::Operation::kLog, to.place, a.place, nullptr, 0, count);
}

template <typename T>
void Duplicate(const LocalTensor<T>& to, const T& value, const int32_t& count) {
  ascendc_model::Fill(to.place, value, count);
}

template <typename T>
void Gather(const LocalTensor<T>& to, const LocalTensor<T>& from,
            const LocalTensor<uint32_t>& places, uint32_t base, uint32_t count) {
  ascendc_model::Gather(to.place, from[base / sizeof(T)].place, places.place, count);
}

template <typename T>
void Select(const LocalTensor<T>& to, const LocalTensor<uint8_t>& bits, const LocalTensor<T>& from,
            T other, SELMODE /*mode*/, uint32_t count) {
  ascendc_model::Select(to.place, bits.place, from.place, other, count);
}

// Only a dense result is modelled.
struct BrcbRepeatParams {
  BrcbRepeatParams(uint16_t block, uint16_t repeat) : is_dense(block == 1 && repeat == 8) {}
  bool is_dense;
};

template <typename T>
void Brcb(const LocalTensor<T>& to, const LocalTensor<T>& from, uint8_t repeats,
          const BrcbRepeatParams& strides) {
  ascendc_model::Spread(to.place, from.place, strides.is_dense ? repeats : 0);
}

struct BinaryRepeatParams {
  BinaryRepeatParams(uint8_t to_block, uint8_t a_block, uint8_t b_block, uint8_t to_repeat,
                     uint8_t a_repeat, uint8_t b_repeat)
      : steps{{to_block, a_block, b_block}, {to_repeat, a_repeat, b_repeat}} {}
  ascendc_model::Steps steps;
};

template <typename T>
void Mul(const LocalTensor<T>& to, const LocalTensor<T>& a, const LocalTensor<T>& b, uint64_t mask,
         uint8_t repeats, const BinaryRepeatParams& strides) {
  ascendc_model::MultiplyRepeats(to.place, a.place, b.place, static_cast<int64_t>(mask), repeats,
                                 strides.steps);
}

}  // namespace AscendC
