#pragma once

#include <array>
#include <cstddef>
#include <cstdint>
#include <memory>
#include <string_view>
#include <vector>

#include "backends/mpi/library.h"
#include "ccl/job_transport.h"

namespace infini::mpi {

enum Tag : std::uint8_t { kCollectiveTag, kMessageTag, kFailureTag };

// One rank's end of a group: an MPI communicator, the memory that its requests use, and how it
// failed. The library's lock guards it.
class Channel {
 public:
  // Takes over `comm`.
  Channel(MPI_Comm comm, ccl::JobPlace place, const ccl::Options& options);
  Channel(const Channel&) = delete;
  Channel& operator=(const Channel&) = delete;
  // Takes the lock itself.
  ~Channel();

  MPI_Comm comm() const { return comm_; }
  int rank() const { return place_.rank; }
  int ranks() const { return place_.size; }
  const ccl::Options& options() const { return options_; }

  // A lane always asks for the same size.
  std::byte* Memory(std::size_t lane, std::size_t size);

  // Throws once the group has failed.
  void RequireSound() const;

  // Fails the group if another rank has said that it did.
  void Listen();

  // The first failure stays, and the other ranks are told of it.
  void Fail(infinicclResult_t result, std::string_view reason) noexcept;

 private:
  struct Failure {
    infinicclResult_t result = infinicclSuccess;
    std::array<char, 500> reason{};
  };

  // What MPI may go on using after a failure, since a send cannot be cancelled.
  struct Exposed {
    Failure failure;
    // NOLINTNEXTLINE(modernize-avoid-c-arrays): pages that are never used stay untouched.
    std::vector<std::unique_ptr<std::byte[]>> lanes;
  };

  bool HasFailed() const { return exposed_->failure.result != infinicclSuccess; }

  MPI_Comm comm_;
  ccl::JobPlace place_;
  ccl::Options options_;
  std::unique_ptr<Exposed> exposed_ = std::make_unique<Exposed>();
};

}  // namespace infini::mpi
