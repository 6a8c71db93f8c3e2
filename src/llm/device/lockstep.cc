#include "llm/device/lockstep.h"

#include "infini/error.h"

namespace infini::llm {

void Lockstep::Meet() {
  const std::uint32_t before = state_;
  if ((before & kBroken) == 0) {
    if (++waiting_ == threads_) {
      waiting_ = 0;
      state_ += kRound;
      state_.notify_all();
    }
    state_.wait(before);
  }
  if ((state_ & kBroken) != 0) throw Error(Error::Kind::kRuntime, "another rank has failed");
}

void Lockstep::Break() {
  state_ |= kBroken;
  state_.notify_all();
}

}  // namespace infini::llm
