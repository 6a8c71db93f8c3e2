// The paged cache of keys and values. Block numbers mean the same on every rank.
#pragma once

#include <cstddef>
#include <cstdint>
#include <vector>

#include "llm/device.h"

namespace infini::llm {

// Hands out block numbers, and new ones only when none has come back.
class BlockPool {
 public:
  void Extend(std::vector<std::int32_t>& table, std::size_t count);
  void Release(std::vector<std::int32_t>& table);

  // What every number handed out would be below, after `more` others.
  std::size_t ExtentAfter(std::size_t more) const;

 private:
  std::vector<std::int32_t> free_;
  std::size_t extent_ = 0;
};

// One rank's blocks.
class KvCache {
 public:
  // `block` is `[tokens, heads, head size]`.
  KvCache(const Queue& queue, std::size_t layers, Tensor::Shape block, DataType dtype);

  // The bytes that growing to that many blocks would add.
  std::size_t GrowthTo(std::size_t blocks) const;

  // Keeps the contents.
  void Grow(std::size_t blocks);

  void Write(std::size_t layer, const Tensor& keys, const Tensor& values,
             const Tensor& slots) const;

  // `[blocks, tokens, heads, head size]`.
  Tensor keys(std::size_t layer) const { return View(buffers_[2 * layer]); }
  Tensor values(std::size_t layer) const { return View(buffers_[2 * layer + 1]); }

 private:
  Tensor View(const Buffer& buffer) const {
    return {buffer.data(), shape_, dtype_, queue_.device()};
  }

  const Queue& queue_;
  Tensor::Shape shape_;
  DataType dtype_;
  std::vector<Buffer> buffers_;
  Buffer scale_memory_;
  Tensor scale_;
};

}  // namespace infini::llm
