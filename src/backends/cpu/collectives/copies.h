// Moving bytes, and the cache lines that hold them.
#pragma once

#include <algorithm>
#include <cstddef>

namespace infini::cpu {

inline constexpr std::size_t kLine = 64;

// Copies on the calling thread's share of the threads.
void CopyBytes(std::byte* to, const std::byte* from, std::size_t size);

// `memcpy` is as good as any of these for anything shorter.
inline constexpr std::size_t kLeastLongCopy = 2048;

// A line at a time, fetching ahead.
void CopyByLines(std::byte* to, const std::byte* from, std::size_t size);

// `memcpy`, except at the offsets where that is slow.
void CopyInCache(std::byte* to, const std::byte* from, std::size_t size);

// Writes straight to memory where it can, without first fetching what it overwrites.
bool CanCopyPastCache(const std::byte* to, const std::byte* from);
void CopyPastCache(std::byte* to, const std::byte* from, std::size_t size);

// Starts to take cache lines back from their readers, which spares the next write that wait. A
// long write hides it by itself.
inline void Reclaim(const void* start, std::size_t size) {
  constexpr std::size_t kMostBytes = 8 * kLine;
  if (size > kMostBytes) return;
  for (std::size_t i = 0; i < size; i += kLine) {
    const char* line = static_cast<const char*>(start) + i;
#ifdef __x86_64__
    // The compiler's form is a plain prefetch here; processors without this one ignore it.
    asm volatile("prefetchw (%0)" : : "r"(line));
#else
    __builtin_prefetch(line, 1);
#endif
  }
}

// Asks for as many of the first lines as a core can fetch at once.
inline void FetchAhead(const std::byte* start, std::size_t size) {
  constexpr std::size_t kMostBytes = 16 * kLine;
  for (std::size_t i = 0; i < std::min(size, kMostBytes); i += kLine) __builtin_prefetch(start + i);
}

}  // namespace infini::cpu
