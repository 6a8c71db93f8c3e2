#include "llm/kv_cache.h"

#include <utility>

namespace infini::llm {

void BlockPool::Extend(std::vector<std::int32_t>& table, std::size_t count) {
  while (table.size() < count) {
    if (free_.empty()) free_.push_back(static_cast<std::int32_t>(extent_++));
    table.push_back(free_.back());
    free_.pop_back();
  }
}

void BlockPool::Release(std::vector<std::int32_t>& table) {
  // Reversed, so that the next sequence finds them in the order of their addresses.
  free_.insert(free_.end(), table.rbegin(), table.rend());
  table.clear();
}

std::size_t BlockPool::ExtentAfter(std::size_t more) const {
  return extent_ + (more > free_.size() ? more - free_.size() : 0);
}

KvCache::KvCache(const Queue& queue, std::size_t layers, Tensor::Shape block, DataType dtype)
    : queue_(queue),
      shape_(std::move(block)),
      dtype_(dtype),
      buffers_(2 * layers),
      scale_(scale_memory_.Hold({1}, DataType::kFloat32, queue.device())) {
  shape_.insert(shape_.begin(), 0);
  static constexpr float kUnscaled = 1;
  queue_.Upload(scale_.data(), &kUnscaled, sizeof(kUnscaled));
  queue_.Synchronize();
}

std::size_t KvCache::GrowthTo(std::size_t blocks) const {
  const std::size_t block = shape_[1] * shape_[2] * shape_[3] * rt::ElementSize(dtype_);
  return blocks > shape_[0] ? (blocks - shape_[0]) * block * buffers_.size() : 0;
}

void KvCache::Grow(std::size_t blocks) {
  if (blocks <= shape_[0]) return;
  Tensor::Shape shape = shape_;
  shape[0] = blocks;
  // One buffer at a time, so that the old cache and the new are never both whole.
  for (Buffer& buffer : buffers_) {
    Buffer grown;
    grown.Hold(shape, dtype_, queue_.device());
    // A vendor's attention may read whole blocks, and its mask does not cancel a stray NaN.
    if (queue_.device().type() != kHost.type()) queue_.Zero(grown.data(), grown.size());
    if (shape_[0] > 0) {
      queue_.Run<ops::Copy>(View(buffer), true, View(grown));
      queue_.Synchronize();
    }
    buffer = std::move(grown);
  }
  shape_ = shape;
}

void KvCache::Write(std::size_t layer, const Tensor& keys, const Tensor& values,
                    const Tensor& slots) const {
  queue_.Run<ops::ReshapeAndCacheFlash>(keys, values, slots, scale_, scale_, "auto",
                                        this->keys(layer), this->values(layer));
}

}  // namespace infini::llm
