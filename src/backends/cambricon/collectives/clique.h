#pragma once

#include <cncl.h>

#include <atomic>
#include <functional>
#include <memory>
#include <shared_mutex>
#include <vector>

#define INFINI_CNCL(function, ...) ::infini::cambricon::CheckCncl(function(__VA_ARGS__), #function)

namespace infini::cambricon {

// Throws "<call> failed with code <code>: <CNCL's text>".
void CheckCncl(cnclResult_t code, const char* call);

// This process's communicators of one group. CNCL makes them in one call, and may deadlock unless
// they are released together, so they last until the last rank lets go of this.
class Clique {
 public:
  // Rank `ranks[i]` of `size` is on `devices[i]`. `id` is null if they are all here.
  Clique(const std::vector<int>& devices, std::vector<int> ranks, int size, cnclCliqueId* id);
  Clique(const Clique&) = delete;
  Clique& operator=(const Clique&) = delete;
  ~Clique();

  // An id works once in a process, so this waits briefly for other threads that bring the same.
  static std::shared_ptr<Clique> Join(cnclCliqueId id, int rank, int size, int device);

  // Has `call` use a rank's communicator. Throws if the clique was aborted or a call has failed.
  void Use(int rank, const std::function<void(cnclComm_t)>& call);

  // Ends the calls of all its ranks, and releases them.
  void Abort() noexcept;

 private:
  std::vector<int> ranks_;
  std::vector<cnclComm_t> comms_;
  std::shared_timed_mutex in_call_;
  std::atomic<bool> aborted_ = false;
};

}  // namespace infini::cambricon
