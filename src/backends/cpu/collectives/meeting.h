// How processes of one host find each other. Rank 0 hands a nameless memory file to the others
// over a socket in the abstract namespace, so nothing is left behind however they exit.
#pragma once

#include <array>
#include <chrono>
#include <functional>

#include "backends/cpu/collectives/descriptor.h"
#include "ccl/transport.h"

namespace infini::cpu {

struct Invitation {
  std::array<char, 32> token;
  // The boot and the network namespace, outside which the socket cannot be reached.
  std::array<char, 96> host;

  static Invitation New();
};

// Gives `settle` the file of the group's `Segment`, and returns once every rank has settled.
void Meet(const Invitation& invitation, int rank, int ranks, std::chrono::duration<double> timeout,
          const std::function<void(Descriptor)>& settle);

}  // namespace infini::cpu
