// Moving tiles between global memory and a core's unified buffer, and to and from f32.
// Each vector step ends in a barrier, since the next one reads its result.
#pragma once

#include "kernel_operator.h"

namespace infini::ascend::device {

using Floats = AscendC::LocalTensor<float>;

// While one buffer of a queue is computed on, the other is being copied.
constexpr int32_t kBuffers = 2;
using InputQueue = AscendC::TQue<AscendC::TPosition::VECIN, kBuffers>;
using OutputQueue = AscendC::TQue<AscendC::TPosition::VECOUT, kBuffers>;

template <typename T>
__aicore__ inline AscendC::GlobalTensor<T> GlobalTile(GM_ADDR data, int64_t offset, int32_t count) {
  AscendC::GlobalTensor<T> tile;
  tile.SetGlobalBuffer(reinterpret_cast<__gm__ T*>(data) + offset, count);
  return tile;
}

template <typename T>
__aicore__ inline AscendC::DataCopyExtParams OneBlockOf(int32_t count) {
  return AscendC::DataCopyExtParams{1, static_cast<uint32_t>(count * sizeof(T)), 0, 0, 0};
}

template <typename T>
__aicore__ inline void Widen(const Floats& to, const AscendC::LocalTensor<T>& from, int32_t count) {
  if constexpr (sizeof(T) == sizeof(float)) {
    AscendC::Muls(to, from, 1.0F, count);
  } else {
    AscendC::Cast(to, from, AscendC::RoundMode::CAST_NONE, count);
  }
  AscendC::PipeBarrier<PIPE_V>();
}

template <typename T>
__aicore__ inline void Narrow(const AscendC::LocalTensor<T>& to, const Floats& from,
                              int32_t count) {
  if constexpr (sizeof(T) == sizeof(float)) {
    AscendC::Muls(to, from, 1.0F, count);
  } else {
    AscendC::Cast(to, from, AscendC::RoundMode::CAST_RINT, count);
  }
  AscendC::PipeBarrier<PIPE_V>();
}

// Starts to load `count` elements. The address needs no alignment.
template <typename T>
__aicore__ inline void FetchTile(InputQueue& queue, GM_ADDR data, int64_t offset, int32_t count) {
  AscendC::LocalTensor<T> tile = queue.AllocTensor<T>();
  AscendC::DataCopyPad(tile, GlobalTile<T>(data, offset, count), OneBlockOf<T>(count),
                       AscendC::DataCopyPadExtParams<T>());
  queue.EnQue(tile);
}

// Widens the oldest fetched tile into `to`.
template <typename T>
__aicore__ inline void TakeTile(InputQueue& queue, const Floats& to, int32_t count) {
  AscendC::LocalTensor<T> tile = queue.DeQue<T>();
  Widen(to, tile, count);
  queue.FreeTensor(tile);
}

// Starts to store `from`, rounded. No byte past the last element is written.
template <typename T>
__aicore__ inline void StoreTile(OutputQueue& queue, const Floats& from, GM_ADDR data,
                                 int64_t offset, int32_t count) {
  AscendC::LocalTensor<T> tile = queue.AllocTensor<T>();
  Narrow(tile, from, count);
  queue.EnQue(tile);
  tile = queue.DeQue<T>();
  AscendC::DataCopyPad(GlobalTile<T>(data, offset, count), tile, OneBlockOf<T>(count));
  queue.FreeTensor(tile);
}

// Holds one pipeline until another has caught up.
template <AscendC::HardEvent kEvent>
__aicore__ inline void Await(AscendC::TPipe& pipe) {
  const AscendC::TEventID event = pipe.FetchEventID(kEvent);
  AscendC::SetFlag<kEvent>(event);
  AscendC::WaitFlag<kEvent>(event);
}

}  // namespace infini::ascend::device
