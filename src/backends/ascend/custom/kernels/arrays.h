// Global memory whose dtype is known only at run time, and what the scalar unit reads and writes.
#pragma once

#include "element_type.h"
#include "kernel_operator.h"
#include "tiles.h"

namespace infini::ascend::device {

// The floats in a tile, and so in each buffer of a queue.
constexpr int32_t kTile = 4096;
constexpr int32_t kTileBytes = kTile * sizeof(float);

template <typename T>
__aicore__ inline T Least(T a, T b) {
  return a < b ? a : b;
}

__aicore__ inline int64_t Nearest(int64_t index, int64_t count) {
  return index < 0 ? 0 : Least(index, count - 1);
}

__aicore__ inline int64_t PartsOf(int64_t length, int64_t part) {
  return (length + part - 1) / part;
}

// How many elements the tile has that begins at `start`.
__aicore__ inline int32_t TileAt(int64_t start, int64_t length) {
  return static_cast<int32_t>(Least<int64_t>(length - start, kTile));
}

// This core's run of `count` items.
struct Share {
  __aicore__ inline explicit Share(int64_t count)
      : begin(count * AscendC::GetBlockIdx() / AscendC::GetBlockNum()),
        end(count * (AscendC::GetBlockIdx() + 1) / AscendC::GetBlockNum()) {}

  int64_t begin;
  int64_t end;
};

__aicore__ inline void AwaitVectors() { AscendC::PipeBarrier<PIPE_V>(); }
// Needed on both sides of the scalar unit's use of the unified buffer.
__aicore__ inline void AwaitAll() { AscendC::PipeBarrier<PIPE_ALL>(); }

template <typename T>
__aicore__ inline T ValueAt(GM_ADDR data, int64_t index) {
  return GlobalTile<T>(data, index, 1).GetValue(0);
}

// Dense int32 or int64.
struct Indices {
  __aicore__ inline int64_t operator[](int64_t i) const {
    return bytes == sizeof(int64_t) ? ValueAt<int64_t>(data, i) : ValueAt<int32_t>(data, i);
  }

  GM_ADDR data;
  int64_t bytes;
};

// Runs of `length` elements. They are `stride` apart in global memory, and `Pitch()` in a tile.
struct Runs {
  __aicore__ inline int32_t Pitch() const { return (length + 15) / 16 * 16; }
  __aicore__ inline int32_t InTile() const { return (count - 1) * Pitch() + length; }

  int32_t length;
  int32_t count = 1;
  int64_t stride = 0;
};

// Elements of any float dtype, which a core sees as f32.
class FloatArray {
 public:
  __aicore__ inline FloatArray(GM_ADDR data, int32_t type) : data_(data), type_(type) {}

  __aicore__ inline void Load(InputQueue& queue, int64_t offset, const Runs& runs,
                              const Floats& to) const {
    if (type_ == kElementFloat32) {
      LoadAs<float>(queue, offset, runs, to);
    } else if (type_ == kElementFloat16) {
      LoadAs<half>(queue, offset, runs, to);
    } else {
      LoadAs<bfloat16_t>(queue, offset, runs, to);
    }
  }

  __aicore__ inline void Store(OutputQueue& queue, int64_t offset, const Runs& runs,
                               const Floats& from) const {
    if (type_ == kElementFloat32) {
      StoreAs<float>(queue, offset, runs, from);
    } else if (type_ == kElementFloat16) {
      StoreAs<half>(queue, offset, runs, from);
    } else {
      StoreAs<bfloat16_t>(queue, offset, runs, from);
    }
  }

 private:
  template <typename T>
  __aicore__ inline AscendC::GlobalTensor<T> Span(int64_t offset, const Runs& runs) const {
    AscendC::GlobalTensor<T> span;
    span.SetGlobalBuffer(reinterpret_cast<__gm__ T*>(data_) + offset,
                         (runs.count - 1) * runs.stride + runs.length);
    return span;
  }

  // Gaps count bytes in global memory, and whole blocks of 32 bytes in a tile.
  template <typename T>
  __aicore__ static inline AscendC::DataCopyExtParams CopyOf(const Runs& runs, bool loads) {
    const auto far =
        static_cast<uint32_t>(runs.count > 1 ? (runs.stride - runs.length) * sizeof(T) : 0);
    const auto near = static_cast<uint32_t>((runs.Pitch() - runs.length) * sizeof(T) / 32);
    return AscendC::DataCopyExtParams{static_cast<uint16_t>(runs.count),
                                      static_cast<uint32_t>(runs.length * sizeof(T)),
                                      loads ? far : near, loads ? near : far, 0};
  }

  template <typename T>
  __aicore__ inline void LoadAs(InputQueue& queue, int64_t offset, const Runs& runs,
                                const Floats& to) const {
    AscendC::LocalTensor<T> tile = queue.AllocTensor<T>();
    AscendC::DataCopyPad(tile, Span<T>(offset, runs), CopyOf<T>(runs, true),
                         AscendC::DataCopyPadExtParams<T>());
    queue.EnQue(tile);
    TakeTile<T>(queue, to, runs.InTile());
  }

  template <typename T>
  __aicore__ inline void StoreAs(OutputQueue& queue, int64_t offset, const Runs& runs,
                                 const Floats& from) const {
    AscendC::LocalTensor<T> tile = queue.AllocTensor<T>();
    Narrow(tile, from, runs.InTile());
    queue.EnQue(tile);
    tile = queue.DeQue<T>();
    AscendC::DataCopyPad(Span<T>(offset, runs), tile, CopyOf<T>(runs, false));
    queue.FreeTensor(tile);
  }

  GM_ADDR data_;
  int32_t type_;
};

// A core's two queues, and tiles of floats to work in.
class Workbench {
 public:
  __aicore__ inline explicit Workbench(int32_t tiles) {
    pipe_.InitBuffer(inputs, kBuffers, kTileBytes);
    pipe_.InitBuffer(outputs, kBuffers, kTileBytes);
    pipe_.InitBuffer(floats_, tiles * kTileBytes);
  }

  __aicore__ inline Floats Tile(int32_t index) { return floats_.Get<float>()[index * kTile]; }

 private:
  AscendC::TPipe pipe_;
  AscendC::TBuf<AscendC::TPosition::VECCALC> floats_;

 public:
  InputQueue inputs;
  OutputQueue outputs;
};

// Writes consecutive 4-byte values. They go through a tile, since the scalar unit's own stores
// write back whole cache lines, and so undo those of other cores. No vector work may come between
// a `Put` and the next `Flush`.
template <typename T>
class ScalarWriter {
 public:
  __aicore__ inline ScalarWriter(OutputQueue& queue, GM_ADDR data, int64_t offset)
      : queue_(queue), data_(data), offset_(offset) {}

  __aicore__ inline void Put(T value) {
    if (count_ == 0) {
      tile_ = queue_.AllocTensor<T>();
      AwaitAll();
    }
    tile_.SetValue(count_++, value);
    if (count_ == kTile) Flush();
  }

  __aicore__ inline void Flush() {
    if (count_ == 0) return;
    AwaitAll();
    queue_.EnQue(tile_);
    tile_ = queue_.DeQue<T>();
    AscendC::DataCopyPad(GlobalTile<T>(data_, offset_, count_), tile_, OneBlockOf<T>(count_));
    queue_.FreeTensor(tile_);
    offset_ += count_;
    count_ = 0;
  }

 private:
  OutputQueue& queue_;
  GM_ADDR data_;
  int64_t offset_;
  AscendC::LocalTensor<T> tile_;
  int32_t count_ = 0;
};

}  // namespace infini::ascend::device
