// The contract between the core and a backend that connects the processes of a launcher's job.
#pragma once

#include <string>
#include <utility>

#include "ccl/mailbox.h"
#include "ccl/transport.h"

namespace infini::ccl {

// For a transport whose endpoints come neither from a list of devices nor from an id.
class DecliningTransport : public Transport {
 public:
  explicit DecliningTransport(std::string reason = "this transport connects only a whole job")
      : reason_(std::move(reason)) {}

  const char* Declines(std::span<const rt::Device> /*devices*/) const final {
    return reason_.c_str();
  }
  std::vector<std::unique_ptr<Endpoint>> ConnectAll(std::span<const rt::Device> /*devices*/,
                                                    const Options& /*options*/) final {
    throw CommError(infinicclNotSupported, reason_);
  }
  void MakeId(IdBytes& /*id*/) final { throw CommError(infinicclNotSupported, reason_); }
  std::unique_ptr<Endpoint> ConnectRank(const IdBytes& /*id*/, int /*rank*/, int /*ranks*/,
                                        rt::Device /*device*/, const Options& /*options*/) final {
    throw CommError(infinicclNotSupported, reason_);
  }

 private:
  std::string reason_;
};

struct JobPlace {
  int rank = 0;
  int size = 1;
};

// The one transport that such a backend lists. It moves host memory.
class JobTransport : public DecliningTransport {
 public:
  // Both may be called again, and leave alone a library that the program started itself.
  virtual JobPlace Start(int* argc, char*** argv) = 0;
  virtual void Stop(const Options& options) = 0;

  // All the job's processes call these. The first makes a group of each `size` consecutive ones.
  virtual std::unique_ptr<Endpoint> ConnectJob(int size, const Options& options) = 0;
  virtual std::unique_ptr<Mailbox> ConnectMailbox(const Options& options) = 0;
};

}  // namespace infini::ccl
