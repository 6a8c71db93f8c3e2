#include "backends/cpu/collectives/copies.h"

#ifdef __x86_64__
#include <emmintrin.h>
#endif

#include <cstdint>
#include <cstring>

#include "backends/cpu/thread_pool.h"

namespace infini::cpu {
namespace {

// Writes straight to memory, without first fetching what it overwrites.
void CopyPastCache(std::byte* to, const std::byte* from, std::size_t size) {
  std::size_t done = 0;
#ifdef __x86_64__
  // A load stalls behind such a store to the same offset in a page, which can cost tenfold.
  constexpr std::size_t kPage = 4096;
  const auto address = reinterpret_cast<std::uintptr_t>(to);
  const std::size_t lead = (address - reinterpret_cast<std::uintptr_t>(from)) % kPage;
  if (lead == 0 || lead >= 4 * kLine) {
    done = std::min(size, -address % kLine);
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
  std::memcpy(to + done, from + done, size - done);
}

}  // namespace

void CopyBytes(std::byte* to, const std::byte* from, std::size_t size) {
  constexpr std::size_t kLeastShared = std::size_t{1} << 20;
  // With its source and the other ranks' blocks, one this long does not stay in cache.
  constexpr std::size_t kLeastUncached = std::size_t{8} << 20;
  if (to == from || size == 0) return;
  if (size < kLeastShared) return void(std::memcpy(to, from, size));
  const auto copy = [=](std::size_t begin, std::size_t end) {
    if (size >= kLeastUncached) return CopyPastCache(to + begin, from + begin, end - begin);
    std::memcpy(to + begin, from + begin, end - begin);
  };
  ThreadCount() == 1 ? copy(0, size) : ParallelFor(static_cast<std::int64_t>(size), 1, copy);
}

}  // namespace infini::cpu
