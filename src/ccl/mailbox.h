// Messages of any length between ranks that must not wait for each other, as pipeline stages.
#pragma once

#include <cstddef>
#include <string_view>
#include <vector>

namespace infini::ccl {

using Letter = std::vector<std::byte>;

// One rank's end. Letters from one rank to another keep their order.
class Mailbox {
 public:
  virtual ~Mailbox() = default;

  // Returns at once, whatever the peer is doing. That may be this rank.
  virtual void Post(int peer, Letter letter) = 0;

  // Waits for the peer's next letter.
  virtual Letter Take(int peer) = 0;

  // No rank waits any longer: `Take` throws instead.
  virtual void Fail(std::string_view reason) noexcept = 0;
};

}  // namespace infini::ccl
