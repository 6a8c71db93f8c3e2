// The contract between the core and a backend that connects the processes of a launcher's job.
#pragma once

#include "ccl/transport.h"

namespace infini::ccl {

// For a transport whose endpoints come neither from a list of devices nor from an id.
class JobOnlyTransport : public Transport {
 public:
  const char* Declines(std::span<const rt::Device> /*devices*/) const final { return kReason; }
  std::vector<std::unique_ptr<Endpoint>> ConnectAll(std::span<const rt::Device> /*devices*/,
                                                    const Options& /*options*/) final {
    throw CommError(infinicclNotSupported, kReason);
  }
  void MakeId(IdBytes& /*id*/) final { throw CommError(infinicclNotSupported, kReason); }
  std::unique_ptr<Endpoint> ConnectRank(const IdBytes& /*id*/, int /*rank*/, int /*ranks*/,
                                        rt::Device /*device*/, const Options& /*options*/) final {
    throw CommError(infinicclNotSupported, kReason);
  }

 private:
  static constexpr const char* kReason = "this transport connects only a whole job";
};

struct JobPlace {
  int rank = 0;
  int size = 1;
};

// The one transport that such a backend lists. It moves host memory.
class JobTransport : public JobOnlyTransport {
 public:
  // Both may be called again, and leave alone a library that the program started itself.
  virtual JobPlace Start(int* argc, char*** argv) = 0;
  virtual void Stop(const Options& options) = 0;

  // A new group of all the job's processes, each of which calls this.
  virtual std::unique_ptr<Endpoint> ConnectJob(const Options& options) = 0;
};

}  // namespace infini::ccl
