// The contract between the collectives' entry points and the backends that move the data.
#pragma once

#include <array>
#include <chrono>
#include <memory>
#include <span>
#include <stdexcept>
#include <string>
#include <vector>

#include "ccl/call.h"
#include "infini/export.h"
#include "infini/rt/device.h"
#include "infiniccl/return_status.h"

namespace infini::ccl {

inline constexpr int kMaxRanks = 1024;

// A failure whose result code no `infini::Error` stands for. Transports may throw either.
class INFINI_EXPORT CommError : public std::runtime_error {
 public:
  CommError(infinicclResult_t result, const std::string& message)
      : std::runtime_error(message), result_(result) {}

  infinicclResult_t result() const noexcept { return result_; }

 private:
  infinicclResult_t result_;
};

// One rank's end of a group. Destroying it needs no live peer, and fails those that wait for it.
class Endpoint {
 public:
  virtual ~Endpoint() = default;

  // Does the call, or queues it on its stream. Calls arrive checked, one at a time on each lane,
  // and with the rank's device current; a count of 0 arrives too, and its buffers may be null.
  // Once a call has failed between the ranks, every later one fails.
  virtual void Run(const Call& call) = 0;

  // Fails the group. Comes from any thread, during `Run` too.
  virtual void Abort() = 0;
};

struct Submission {
  Endpoint* endpoint;
  Call call;
};

struct Options {
  // The number by which errors name a lost rank: the launcher's.
  int NameOf(int rank) const { return first_in_job + rank; }

  // How long a rank waits for the others.
  std::chrono::duration<double> timeout;
  // A job's group takes host buffers and every reduction, whichever transport it gets.
  bool spans_job = false;
  // For a part of a job: its first rank there.
  int first_in_job = 0;
};

// A transport's part of a unique id.
using IdBytes = std::array<char, 4592>;

// A way for ranks to reach each other. A backend lists its own, best first.
class Transport {
 public:
  virtual ~Transport() = default;

  // Says why it cannot connect ranks on these devices, or returns null.
  virtual const char* Declines(std::span<const rt::Device> devices) const = 0;

  // A new group within this process, whose rank i is on `devices[i]`.
  virtual std::vector<std::unique_ptr<Endpoint>> ConnectAll(std::span<const rt::Device> devices,
                                                            const Options& options) = 0;

  // `id` starts as zeros.
  virtual void MakeId(IdBytes& id) = 0;

  // Joins the group of that id, with `device` current, and waits for its other ranks.
  virtual std::unique_ptr<Endpoint> ConnectRank(const IdBytes& id, int rank, int ranks,
                                                rt::Device device, const Options& options) = 0;

  // Does calls on its own endpoints so that none waits for another's turn, but on the same lane.
  virtual void RunGroup(std::span<const Submission> submissions) = 0;
};

}  // namespace infini::ccl
