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
enum class RoundMode { CAST_NONE, CAST_RINT, CAST_ROUND };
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
  } else {
    static_assert(std::is_same_v<T, bfloat16_t>, "the stand-in has only the three float types");
    return model::Type::kBFloat16;
  }
}

}  // namespace detail

inline int64_t GetBlockIdx() { return ascendc_model::BlockIndex(); }
inline int64_t GetBlockNum() { return ascendc_model::BlockCount(); }

template <typename T>
struct GlobalTensor {
  void SetGlobalBuffer(T* buffer, uint64_t count) { place = {buffer, count * sizeof(T)}; }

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

  T GetValue(uint32_t index) const { return ascendc_model::ReadScalar((*this)[index].place); }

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
  ascendc_model::VectorBarrier();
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

}  // namespace AscendC
