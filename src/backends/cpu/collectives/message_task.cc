#include "backends/cpu/collectives/message_task.h"

#include <algorithm>

namespace infini::cpu {
namespace {

// From this size, one copy by the receiving thread beats two that overlap. One by a system call
// does not.
constexpr std::size_t kLeastDirect = 4096;
constexpr std::size_t kPieceBytes = 32768;

}  // namespace

MessageTask::MessageTask(Member& member, const ccl::Call& call)
    : Task(member, call),
      sending_(signature().collective == ccl::Collective::kSend),
      from_(sending_ ? member.rank() : signature().peer),
      to_(sending_ ? signature().peer : member.rank()),
      channel_(member.segment().channel(from_, to_)),
      size_(signature().block_bytes()),
      route_(size_ <= member.segment().slot_bytes() ? Route::kPost : Route::kRing) {
  if (member.shares_addresses() && size_ >= kLeastDirect) route_ = Route::kDirect;
}

[[gnu::flatten]] void MessageTask::RunAlone(Member& member, const ccl::Call& call) {
  MessageTask task(member, call);
  DriveAlone(task);
}

int MessageTask::Awaited() {
  return number_ == 0 || CanCheck() || Available() > 0 ? -1 : signature().peer;
}

void MessageTask::Advance() {
  if (number_ == 0) {
    Start();
  } else if (CanCheck()) {
    CheckAgreement();
    agreed_ = true;
  }
  if (const std::size_t size = Available()) Move(size);
  if (agreed_ && moved_ == size_) Finish();
}

void MessageTask::Start() {
  number_ = ++(sending_ ? member().sends : member().receives)[signature().peer];
  origin_ = (sending_ ? channel_.written : channel_.consumed).load(std::memory_order_relaxed);
  Post& post = (sending_ ? channel_.sends : channel_.receives)[number_ % 2];
  post.signature = signature();
  if (route_ == Route::kDirect) post.buffers = {send(), recv()};
  if (sending_ && route_ == Route::kPost) {
    member().Put(Enclosure(), send(), size_);
    moved_ = size_;
  }
  // The first piece goes ahead of the post, so that the receiver finds both at once.
  if (sending_ && route_ == Route::kRing) Move(Available());
  member().Publish(post, number_);
}

// The two places alternate: a receiver that has posted for one message has read the one before.
std::byte* MessageTask::Enclosure() const {
  return size_ <= sizeof(Post::data) ? channel_.sends[number_ % 2].data.data()
                                     : member().segment().slot(from_, to_, number_);
}

bool MessageTask::CanCheck() const {
  return !agreed_ &&
         (sending_ ? channel_.receives : channel_.sends)[number_ % 2].number.load() == number_;
}

void MessageTask::CheckAgreement() const {
  const ccl::Signature& sent = sending_ ? signature() : channel_.sends[number_ % 2].signature;
  const ccl::Signature& expected =
      sending_ ? channel_.receives[number_ % 2].signature : signature();
  if (sent.count != expected.count || sent.dtype != expected.dtype) {
    FailToAgree(from_, sent, to_, expected);
  }
}

std::size_t MessageTask::Available() const {
  const std::size_t left = size_ - moved_;
  if (left == 0 || (!sending_ && !agreed_)) return 0;
  const std::uint64_t position = origin_ + moved_;
  if (route_ != Route::kRing)
    return !sending_ || channel_.consumed.load() == position + left ? left : 0;
  const std::size_t ring = member().segment().ring_bytes();
  const std::size_t ready =
      sending_ ? ring - (position - channel_.consumed.load()) : channel_.written.load() - position;
  return std::min({left, ready, ring - position % ring, kPieceBytes});
}

void MessageTask::Move(std::size_t size) {
  const Post& sent = channel_.sends[number_ % 2];
  const Segment& segment = member().segment();
  std::byte* place = segment.ring(from_, to_) + (origin_ + moved_) % segment.ring_bytes();
  if (route_ == Route::kRing) {
    sending_ ? member().Put(place, send() + moved_, size)
             : member().Get(recv() + moved_, place, size);
  } else if (route_ == Route::kPost) {
    member().Get(recv(), Enclosure(), size);
  } else if (!sending_) {
    member().WithPeerBuffers([&] { member().Pull(from_, recv(), sent.buffers.send, size); });
  }
  moved_ += size;
  if (route_ == Route::kPost) return;
  (sending_ ? channel_.written : channel_.consumed).store(origin_ + moved_);
  member().Notify();
}

}  // namespace infini::cpu
