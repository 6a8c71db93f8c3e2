// Rotary embedding in f32, a write to the paged caches, or both.
#include "arrays.h"
#include "kernel_operator.h"

namespace infini::ascend::device {

// `[tokens, count, size]`, or a cache with a further axis in front.
struct Heads {
  GM_ADDR data;
  int64_t block_stride;
  int64_t token_stride;
  int64_t stride;
};

struct Rotation {
  Indices positions;
  FloatArray table;
  int64_t rows;
  int64_t row_stride;
  // How many elements of a head rotate; 0 for none.
  int32_t width;
  bool interleaved;
  float sine_sign;
};

struct Paging {
  Indices slots;
  // Later tokens have no slot. 0 without caches.
  int64_t slot_count;
  int64_t block_size;
  int64_t capacity;
};

class HeadMover {
 public:
  __aicore__ inline HeadMover(int32_t type, int32_t size, const Rotation& rotation,
                              const Paging& paging)
      : bench_(6), type_(type), size_(size), rotation_(rotation), paging_(paging) {
    // A head has at most half a tile of elements.
    constexpr int32_t kHalf = kTile / 2;
    values_ = bench_.Tile(0);
    partners_ = bench_.Tile(1);
    cosines_ = bench_.Tile(2);
    sines_ = cosines_[kHalf];
    table_row_ = bench_.Tile(3);
    signs_ = table_row_[kHalf];
    cosine_places_ = bench_.Tile(4).ReinterpretCast<uint32_t>();
    sine_places_ = cosine_places_[kHalf];
    partner_places_ = bench_.Tile(5).ReinterpretCast<uint32_t>();
    PairElements();
  }

  __aicore__ inline int32_t HeadsInTile() const { return kTile / Runs{size_}.Pitch(); }

  // Tile `part` of a token's heads. `cache` may have no data.
  __aicore__ inline void Move(const Heads& heads, int64_t count, const Heads& cache, int64_t token,
                              int64_t part, bool rotates) {
    const int64_t slot =
        cache.data != nullptr && token < paging_.slot_count ? paging_.slots[token] : -1;
    const bool is_cached = slot >= 0 && slot < paging_.capacity;
    if (!rotates && !is_cached) return;
    const int64_t first = part * HeadsInTile();
    Runs runs{size_, static_cast<int32_t>(Least<int64_t>(count - first, HeadsInTile())),
              heads.stride};
    const FloatArray source(heads.data, type_);
    const int64_t offset = token * heads.token_stride + first * heads.stride;
    source.Load(bench_.inputs, offset, runs, values_);
    if (rotates) {
      LoadAngles(token);
      Rotate(runs);
      source.Store(bench_.outputs, offset, runs, values_);
    }
    if (!is_cached) return;
    runs.stride = cache.stride;
    const int64_t place = slot / paging_.block_size * cache.block_stride +
                          slot % paging_.block_size * cache.token_stride + first * cache.stride;
    FloatArray(cache.data, type_).Store(bench_.outputs, place, runs, values_);
  }

 private:
  // Each element becomes itself times a cosine, plus its partner times a signed sine.
  __aicore__ inline void PairElements() {
    const int32_t pairs = rotation_.width / 2;
    for (int32_t i = 0; i < rotation_.width; ++i) {
      const int32_t pair = rotation_.interleaved ? i / 2 : i % pairs;
      const bool is_first = rotation_.interleaved ? i % 2 == 0 : i < pairs;
      const int32_t distance = rotation_.interleaved ? 1 : pairs;
      cosine_places_.SetValue(i, pair * sizeof(float));
      sine_places_.SetValue(i, (pairs + pair) * sizeof(float));
      partner_places_.SetValue(i, (is_first ? i + distance : i - distance) * sizeof(float));
      signs_.SetValue(i, is_first ? -rotation_.sine_sign : rotation_.sine_sign);
    }
    AwaitAll();
  }

  __aicore__ inline void LoadAngles(int64_t token) {
    if (token == angles_of_) return;
    angles_of_ = token;
    const int32_t width = rotation_.width;
    const int64_t row = Nearest(rotation_.positions[token], rotation_.rows);
    rotation_.table.Load(bench_.inputs, row * rotation_.row_stride, Runs{width}, table_row_);
    AscendC::Gather(cosines_, table_row_, cosine_places_, 0, width);
    AscendC::Gather(sines_, table_row_, sine_places_, 0, width);
    AwaitVectors();
    AscendC::Mul(sines_, sines_, signs_, width);
  }

  __aicore__ inline void Rotate(const Runs& runs) {
    const int32_t width = rotation_.width;
    const int32_t end = runs.count * runs.Pitch();
    for (int32_t at = 0; at < end; at += runs.Pitch()) {
      AscendC::Gather(partners_[at], values_[at], partner_places_, 0, width);
    }
    AwaitVectors();
    for (int32_t at = 0; at < end; at += runs.Pitch()) {
      AscendC::Mul(values_[at], values_[at], cosines_, width);
      AscendC::Mul(partners_[at], partners_[at], sines_, width);
    }
    AwaitVectors();
    for (int32_t at = 0; at < end; at += runs.Pitch()) {
      AscendC::Add(values_[at], values_[at], partners_[at], width);
    }
    AwaitVectors();
  }

  Workbench bench_;
  int32_t type_;
  int32_t size_;
  Rotation rotation_;
  Paging paging_;
  int64_t angles_of_ = -1;
  Floats values_;
  Floats partners_;
  Floats cosines_;
  Floats sines_;
  Floats table_row_;
  Floats signs_;
  // In bytes.
  AscendC::LocalTensor<uint32_t> cosine_places_;
  AscendC::LocalTensor<uint32_t> sine_places_;
  AscendC::LocalTensor<uint32_t> partner_places_;
};

}  // namespace infini::ascend::device

// An absent tensor is null, with no heads. Both caches have the same strides.
extern "C" __global__ __aicore__ void infini_rotate_and_cache(
    GM_ADDR query, GM_ADDR key, GM_ADDR value, GM_ADDR key_cache, GM_ADDR value_cache,
    GM_ADDR positions, GM_ADDR table, GM_ADDR slots, int64_t tokens, int64_t query_heads,
    int64_t query_token_stride, int64_t query_stride, int64_t key_heads, int64_t key_token_stride,
    int64_t key_stride, int64_t value_heads, int64_t value_token_stride, int64_t value_stride,
    int64_t cache_block_stride, int64_t cache_token_stride, int64_t cache_stride,
    int64_t block_size, int64_t capacity, int64_t slot_count, int64_t slot_bytes,
    int64_t position_bytes, int64_t table_rows, int64_t table_stride, int32_t table_type,
    int32_t rotated, int32_t interleaved, float sine_sign, int32_t element_type, int32_t size) {
  KERNEL_TASK_TYPE_DEFAULT(KERNEL_TYPE_AIV_ONLY);
  using namespace infini::ascend::device;  // NOLINT(google-build-using-namespace)
  const Rotation rotation{{positions, position_bytes},
                          FloatArray(table, table_type),
                          table_rows,
                          table_stride,
                          rotated,
                          interleaved != 0,
                          sine_sign};
  HeadMover mover(element_type, size, rotation,
                  {{slots, slot_bytes}, slot_count, block_size, capacity});
  const int64_t query_parts = PartsOf(query_heads, mover.HeadsInTile());
  const int64_t key_end = query_parts + PartsOf(key_heads, mover.HeadsInTile());
  const int64_t parts = key_end + PartsOf(value_heads, mover.HeadsInTile());
  const Share share(tokens * parts);
  Heads cache{nullptr, cache_block_stride, cache_token_stride, cache_stride};
  for (int64_t item = share.begin; item < share.end; ++item) {
    const int64_t token = item / parts;
    const int64_t part = item % parts;
    if (part < query_parts) {
      cache.data = nullptr;
      mover.Move({query, 0, query_token_stride, query_stride}, query_heads, cache, token, part,
                 rotated > 0);
    } else if (part < key_end) {
      cache.data = key_cache;
      mover.Move({key, 0, key_token_stride, key_stride}, key_heads, cache, token,
                 part - query_parts, rotated > 0);
    } else {
      cache.data = value_cache;
      mover.Move({value, 0, value_token_stride, value_stride}, value_heads, cache, token,
                 part - key_end, false);
    }
  }
}
