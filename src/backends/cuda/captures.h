#pragma once

#include <condition_variable>
#include <functional>
#include <map>
#include <mutex>
#include <set>

namespace infini::gpu {

// Keeps frees and captures apart. A free waits for a device, which spoils the capture of any of its
// streams, whatever the thread and the mode. So a free during one of our captures is put off.
class Captures {
 public:
  // For a capture in global mode, and a free that may wait for any device.
  static constexpr int kEveryDevice = -1;

  // Calls `begin` once no free is under way on the device.
  void Begin(void* stream, int device, const std::function<void()>& begin);

  // After a capture has ended, well or not. The last one runs the frees that were put off.
  void End(void* stream);

  // Calls `free` now, or at the end of the captures.
  void Free(void* memory, int device, std::function<void()> free);

 private:
  struct Freeing {
    int device;
    std::function<void()> run;
  };

  std::mutex mutex_;
  std::condition_variable freed_;
  std::set<void*> streams_;
  std::multiset<int> freeing_on_;
  std::map<void*, Freeing> put_off_;
};

}  // namespace infini::gpu
