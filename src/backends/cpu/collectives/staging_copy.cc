#include "backends/cpu/collectives/staging_copy.h"

#include <algorithm>
#include <chrono>

#include "backends/cpu/collectives/copies.h"

namespace infini::cpu {
namespace {

// What a thread has seen of the two ways to write.
class WriteCosts {
 public:
  // Now and then it is the way that looks worse, to learn whether that still holds.
  bool NextBypassesCache() {
    // The reader loses by a detour through memory, so the writer must gain more than that.
    constexpr float kLeastGain = 2;
    constexpr unsigned int kWritesPerTrial = 32;
    return (cached_ > kLeastGain * bypassing_) != (++writes_ % kWritesPerTrial == 0);
  }

  // An interruption only ever adds time, so a rise is believed slowly.
  void Record(bool bypassed, float nanoseconds_per_byte) {
    float& cost = bypassed ? bypassing_ : cached_;
    cost = std::min(nanoseconds_per_byte, cost * 1.25F + 0.001F);
  }

 private:
  // In nanoseconds per byte.
  float cached_ = 0.1F;
  float bypassing_ = 0.1F;
  unsigned int writes_ = 0;
};

}  // namespace

void CopyForReader(std::byte* to, const std::byte* from, std::size_t size) {
  constexpr std::size_t kLeastTimed = 16384;
  if (size < kLeastTimed || !CanCopyPastCache(to, from)) return CopyInCache(to, from, size);
  thread_local WriteCosts costs;
  const bool bypasses = costs.NextBypassesCache();
  const auto start = std::chrono::steady_clock::now();
  bypasses ? CopyPastCache(to, from, size) : CopyInCache(to, from, size);
  const std::chrono::duration<float, std::nano> time = std::chrono::steady_clock::now() - start;
  costs.Record(bypasses, time.count() / static_cast<float>(size));
}

}  // namespace infini::cpu
