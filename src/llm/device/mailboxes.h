// How the stages of a pipeline reach each other.
#pragma once

#include <cstddef>
#include <memory>
#include <vector>

#include "ccl/mailbox.h"

namespace infini::llm {

using ccl::Letter;
using ccl::Mailbox;

// One for each of that many ranks in this process.
std::vector<std::unique_ptr<Mailbox>> LocalMailboxes(std::size_t count);

// This process's among those of a job, all of which call it. Its failures are `Error`s.
std::unique_ptr<Mailbox> JobMailbox();

// Throws if the sender has taken another step than this rank.
void RequireSize(const Letter& letter, std::size_t size, std::size_t sender);

// What the launcher says of this process, without starting the job.
struct Launch {
  std::size_t processes;
  std::size_t on_host;
  std::size_t place_on_host;
};
Launch CurrentLaunch();

}  // namespace infini::llm
