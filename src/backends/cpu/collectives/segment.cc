#include "backends/cpu/collectives/segment.h"

#include <sys/mman.h>

#include <algorithm>
#include <bit>
#include <cerrno>
#include <system_error>

namespace infini::cpu {
namespace {

static_assert(offsetof(Post, data) + sizeof(Post::data) == kApart);

constexpr std::size_t kPage = 4096;

// The rings of one rank take at most 4 MiB together.
std::size_t RingBytes(std::size_t ranks) {
  return std::min(std::size_t{256} << 10, std::bit_floor((std::size_t{4} << 20) / ranks));
}

std::size_t StagesOffset(std::size_t ranks) {
  return (sizeof(Header) + ranks * sizeof(Seat) + kPage - 1) / kPage * kPage;
}

std::size_t ChannelsOffset(std::size_t ranks) {
  return StagesOffset(ranks) + 2 * ranks * Segment::kStageBytes;
}

}  // namespace

std::size_t Segment::BytesFor(int ranks) {
  return ChannelsOffset(ranks) + ChannelBytes(RingBytes(ranks)) * ranks * ranks;
}

Segment::Segment(int ranks, int file) : ranks_(ranks), ring_bytes_(RingBytes(ranks)) {
  const int flags = file < 0 ? MAP_PRIVATE | MAP_ANONYMOUS | MAP_NORESERVE : MAP_SHARED;
  void* memory = mmap(nullptr, BytesFor(ranks), PROT_READ | PROT_WRITE, flags, file, 0);
  if (memory == MAP_FAILED) FailSystem(Concat("cannot map ", BytesFor(ranks), " bytes"));
  base_ = static_cast<std::byte*>(memory);
  stages_ = base_ + StagesOffset(ranks);
  channels_ = base_ + ChannelsOffset(ranks);
}

Segment::~Segment() { munmap(base_, BytesFor(ranks_)); }

void FailSystem(const std::string& action) {
  throw ccl::CommError(infinicclSystemError,
                       Concat(action, ": ", std::generic_category().message(errno)));
}

}  // namespace infini::cpu
