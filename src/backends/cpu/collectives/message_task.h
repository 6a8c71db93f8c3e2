#pragma once

#include "backends/cpu/collectives/task.h"

namespace infini::cpu {

// A send or a receive. Each end posts what it expects and compares the other's post, so a
// disagreement fails both. The data goes with the sender's post, through the channel's ring, or
// straight from the sender's buffer.
class MessageTask final : public Task {
 public:
  MessageTask(Member& member, const ccl::Call& call);

  static void RunAlone(Member& member, const ccl::Call& call);

  int Awaited() override;
  void Advance() override;

 private:
  enum class Route : std::uint8_t { kPost, kRing, kDirect };

  void Start();
  bool CanCheck() const;
  void CheckAgreement() const;
  // Bytes that can move now.
  std::size_t Available() const;
  void Move(std::size_t size);
  // Where the data is that goes with the post.
  std::byte* Enclosure() const;

  bool sending_;
  int from_;
  int to_;
  Channel& channel_;
  std::size_t size_;
  Route route_;
  // 0 until the task has started.
  std::uint64_t number_ = 0;
  bool agreed_ = false;
  // The channel's byte count where this message starts, and how much of it has moved.
  std::uint64_t origin_ = 0;
  std::size_t moved_ = 0;
};

}  // namespace infini::cpu
