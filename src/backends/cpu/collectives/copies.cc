#include "backends/cpu/collectives/copies.h"

#ifdef __x86_64__
#include <emmintrin.h>
#endif

#include <cstdint>
#include <cstring>

#include "backends/cpu/thread_pool.h"

namespace infini::cpu {

namespace {

constexpr std::size_t kPage = 4096;

// How much further into its page `to` lies than `from`.
std::size_t Lead(const std::byte* to, const std::byte* from) {
  return (reinterpret_cast<std::uintptr_t>(to) - reinterpret_cast<std::uintptr_t>(from)) % kPage;
}

}  // namespace

void CopyByLines(std::byte* to, const std::byte* from, std::size_t size) {
  std::size_t done = 0;
  for (; done + kLine <= size; done += kLine) {
    // No further than the end, since a writer may be at work beyond it.
    __builtin_prefetch(from + std::min(done + kPage / 2, size - 1));
    std::memcpy(to + done, from + done, kLine);
  }
  std::memcpy(to + done, from + done, size - done);
}

void CopyInCache(std::byte* to, const std::byte* from, std::size_t size) {
  // On Zen 3, `memcpy` takes ten times as long with a lead below this. A long buffer from `malloc`
  // has a lead of 16 over a mapped one.
  constexpr std::size_t kLeastLead = 32;
  const std::size_t lead = Lead(to, from);
  if (size >= kLeastLongCopy && lead > 0 && lead < kLeastLead) return CopyByLines(to, from, size);
  std::memcpy(to, from, size);
}

bool CanCopyPastCache([[maybe_unused]] const std::byte* to,
                      [[maybe_unused]] const std::byte* from) {
#ifdef __x86_64__
  // A load stalls behind such a store to the same offset in a page, which can cost tenfold.
  const std::size_t lead = Lead(to, from);
  return lead == 0 || lead >= 4 * kLine;
#else
  return false;
#endif
}

void CopyPastCache(std::byte* to, const std::byte* from, std::size_t size) {
  std::size_t done = 0;
#ifdef __x86_64__
  if (CanCopyPastCache(to, from)) {
    done = std::min(size, -reinterpret_cast<std::uintptr_t>(to) % kLine);
    std::memcpy(to, from, done);
    for (; done + kLine <= size; done += kLine) {
      // The processor's own prefetching stops at the end of a page.
      __builtin_prefetch(from + std::min(size, done + kPage), 0, 2);
      const auto* source = reinterpret_cast<const __m128i*>(from + done);
      const __m128i line[] = {_mm_loadu_si128(source), _mm_loadu_si128(source + 1),
                              _mm_loadu_si128(source + 2), _mm_loadu_si128(source + 3)};
      auto* target = reinterpret_cast<__m128i*>(to + done);
      for (const __m128i& part : line) _mm_stream_si128(target++, part);
    }
    // A release does not order these stores.
    _mm_sfence();
  }
#endif
  CopyInCache(to + done, from + done, size - done);
}

void CopyBytes(std::byte* to, const std::byte* from, std::size_t size) {
  constexpr std::size_t kLeastShared = std::size_t{1} << 20;
  // With its source and the other ranks' blocks, one this long does not stay in cache.
  constexpr std::size_t kLeastUncached = std::size_t{8} << 20;
  if (to == from || size == 0) return;
  if (size < kLeastShared) return CopyInCache(to, from, size);
  const auto copy = [=](std::size_t begin, std::size_t end) {
    if (size >= kLeastUncached) return CopyPastCache(to + begin, from + begin, end - begin);
    CopyInCache(to + begin, from + begin, end - begin);
  };
  ThreadCount() == 1 ? copy(0, size) : ParallelFor(static_cast<std::int64_t>(size), 1, copy);
}

}  // namespace infini::cpu
