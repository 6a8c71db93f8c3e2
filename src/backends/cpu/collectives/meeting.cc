#include "backends/cpu/collectives/meeting.h"

#include <fcntl.h>
#include <poll.h>
#include <sys/mman.h>
#include <sys/resource.h>
#include <sys/socket.h>
#include <sys/stat.h>
#include <sys/un.h>

#include <algorithm>
#include <cerrno>
#include <cstring>
#include <optional>
#include <random>
#include <vector>

#include "backends/cpu/collectives/segment.h"
#include "runtime/host.h"
#include "runtime/interrupts.h"

namespace infini::cpu {
namespace {

using ccl::CommError;
using Clock = std::chrono::steady_clock;
using Settle = std::function<void(Descriptor)>;

struct Greeting {
  std::int32_t rank;
  std::int32_t ranks;
};

struct Answer {
  infinicclResult_t result;
  std::array<char, 500> reason;
};

// Room for one descriptor beside a message.
struct Parcel {
  explicit Parcel(Answer& answer) : content{&answer, sizeof(answer)} {
    message.msg_iov = &content;
    message.msg_iovlen = 1;
    message.msg_control = control.data();
    message.msg_controllen = control.size();
  }

  iovec content;
  alignas(cmsghdr) std::array<char, CMSG_SPACE(sizeof(int))> control{};
  msghdr message{};
};

decltype(Invitation::host) ThisHost() {
  decltype(Invitation::host) host{};
  rt::HostIdentity().copy(host.data(), host.size());
  return host;
}

bool IsSameUser(const Descriptor& socket) {
  ucred peer{};
  socklen_t size = sizeof(peer);
  return getsockopt(socket.get(), SOL_SOCKET, SO_PEERCRED, &peer, &size) == 0 &&
         peer.uid == geteuid();
}

// Reserved at once, so that a shortage is an error now rather than a bus error later.
Descriptor MakeSegmentFile(int ranks) {
  const auto size = static_cast<off_t>(Segment::BytesFor(ranks));
  Descriptor file(memfd_create("infini-ccl", MFD_CLOEXEC));
  int error = file && fchmod(file.get(), S_IRUSR | S_IWUSR) == 0 ? EINTR : errno;
  // Going past this limit would raise a signal that ends the process.
  rlimit limit{};
  if (getrlimit(RLIMIT_FSIZE, &limit) == 0 && std::cmp_greater(size, limit.rlim_cur)) error = EFBIG;
  while (error == EINTR) error = posix_fallocate(file.get(), 0, size);
  errno = error;
  if (error != 0) FailSystem(Concat("cannot reserve ", size, " bytes of shared memory"));
  return file;
}

class Meeting {
 public:
  Meeting(const Invitation& invitation, int rank, int ranks, std::chrono::duration<double> timeout)
      : rank_(rank), ranks_(ranks), timeout_(timeout) {
    address_.sun_family = AF_UNIX;
    Concat("infini-ccl-", std::string_view(invitation.token.data(), invitation.token.size()))
        .copy(address_.sun_path + 1, sizeof(address_.sun_path) - 1);
  }

  // Guests greet twice: on arrival, and when they have settled.
  void Host(const Settle& settle) {
    const Descriptor listener = NewSocket();
    if (bind(listener.get(), address(), sizeof(address_)) != 0) {
      if (errno != EADDRINUSE) FailSystem("cannot bind a socket");
      // The rank 0 that came first then tells everyone.
      return Visit(settle);
    }
    if (listen(listener.get(), ranks_) != 0) FailSystem("cannot listen on a socket");
    try {
      Gather(listener);
      Descriptor file = MakeSegmentFile(ranks_);
      AnswerAll({infinicclSuccess, {}}, file.get());
      settle(std::move(file));
      settling_ = true;
      Gather(listener);
      // The id may be used again as soon as any rank returns.
      shutdown(listener.get(), SHUT_RDWR);
      AnswerAll({infinicclSuccess, {}}, -1);
    } catch (const CommError& error) {
      Answer answer{error.result(), {}};
      std::string_view(error.what()).copy(answer.reason.data(), answer.reason.size() - 1);
      AnswerAll(answer, -1);
      throw;
    }
  }

  void Visit(const Settle& settle) const {
    const Descriptor socket = NewSocket();
    while (connect(socket.get(), address(), sizeof(address_)) != 0) {
      if (errno != ECONNREFUSED && errno != EAGAIN) FailSystem("cannot connect to rank 0");
      if (!Wait({}, 2)) FailLate({0});
    }
    if (!IsSameUser(socket)) throw CommError(infinicclInvalidUsage, "rank 0 is another user's");
    Descriptor file = Greet(socket);
    if (!file) throw CommError(infinicclSystemError, "too many open files");
    settle(std::move(file));
    Greet(socket);
  }

 private:
  struct Guest {
    Descriptor socket;
    // -1 until it has said.
    int rank = -1;
  };

  const sockaddr* address() const { return reinterpret_cast<const sockaddr*>(&address_); }

  static Descriptor NewSocket() {
    Descriptor made(socket(AF_UNIX, SOCK_SEQPACKET | SOCK_CLOEXEC | SOCK_NONBLOCK, 0));
    if (!made) FailSystem("cannot make a socket");
    return made;
  }

  // Waits a moment, or for one of the sockets. False once time is up.
  bool Wait(std::span<pollfd> sockets, int milliseconds = 50) const {
    if (Clock::now() - start_ > timeout_) return false;
    poll(sockets.data(), sockets.size(), milliseconds);
    rt::CheckForInterrupt();
    return true;
  }

  std::string Lateness() const {
    return Concat("rank ", rank_, " waited ", timeout_.count(), " s (INFINI_CCL_TIMEOUT)");
  }

  [[noreturn]] void FailLate(const std::vector<int>& absent) const {
    throw CommError(infinicclRemoteError,
                    Concat(Lateness(), " for the group to form; absent ranks: ", Join(absent)));
  }

  [[noreturn]] static void FailLost(int rank) {
    throw CommError(infinicclRemoteError,
                    Concat("rank ", rank, " died, or gave up, while the group was forming"));
  }

  // Returns the file that comes with the answer, if any does.
  Descriptor Greet(const Descriptor& socket) const {
    const Greeting greeting{rank_, ranks_};
    send(socket.get(), &greeting, sizeof(greeting), MSG_NOSIGNAL);
    Answer answer{};
    Parcel parcel(answer);
    ssize_t size = 0;
    pollfd readable{socket.get(), POLLIN, 0};
    // A reset, from a greeting that was never read, is reported ahead of the answer.
    while ((size = recvmsg(socket.get(), &parcel.message, MSG_CMSG_CLOEXEC)) < 0 &&
           (errno == EAGAIN || errno == ECONNRESET)) {
      if (Wait({&readable, 1})) continue;
      throw CommError(infinicclRemoteError,
                      Concat(Lateness(), " for all ", ranks_, " ranks to join"));
    }
    if (size != sizeof(answer)) FailLost(0);
    answer.reason.back() = 0;
    if (answer.result != infinicclSuccess) throw CommError(answer.result, answer.reason.data());
    int file = -1;
    if (const cmsghdr* rights = CMSG_FIRSTHDR(&parcel.message)) {
      std::memcpy(&file, CMSG_DATA(rights), sizeof(file));
    }
    return Descriptor(file);
  }

  void Gather(const Descriptor& listener) {
    std::vector<int> absent;
    for (int rank = 1; rank < ranks_; ++rank) absent.push_back(rank);
    // After a fault, those that are about to come should hear of it too.
    constexpr auto kLinger = std::chrono::milliseconds(500);
    std::optional<CommError> fault;
    Clock::time_point fault_time;
    const auto lingers = [&] {
      const bool all_came =
          fault->result() == infinicclRemoteError && std::ssize(guests_) + 1 >= ranks_;
      return !all_came && Clock::now() < fault_time + kLinger;
    };
    while (fault ? lingers() : !absent.empty()) {
      std::vector<pollfd> sockets = {{listener.get(), POLLIN, 0}};
      for (const Guest& guest : guests_) {
        if (!fault) sockets.push_back({guest.socket.get(), POLLIN, 0});
      }
      const bool in_time = Wait(sockets);
      Admit(listener);
      if (fault && !in_time) break;
      if (fault) continue;
      try {
        for (Guest& guest : guests_) Hear(guest, absent);
      } catch (const CommError& error) {
        fault = error;
        fault_time = Clock::now();
      }
      std::erase_if(guests_, [](const Guest& guest) { return !guest.socket; });
      if (!in_time && !fault && !absent.empty()) FailLate(absent);
    }
    if (fault) throw CommError(*fault);
  }

  void Admit(const Descriptor& listener) {
    while (Descriptor socket{
        accept4(listener.get(), nullptr, nullptr, SOCK_CLOEXEC | SOCK_NONBLOCK)}) {
      if (IsSameUser(socket)) guests_.push_back({std::move(socket)});
    }
    if (errno != EAGAIN && errno != ECONNABORTED) FailSystem("cannot accept a rank");
  }

  void Hear(Guest& guest, std::vector<int>& absent) const {
    Greeting greeting{};
    const ssize_t size = recv(guest.socket.get(), &greeting, sizeof(greeting), 0);
    if (size < 0 && errno == EAGAIN) return;
    if (size != sizeof(greeting)) {
      if (guest.rank >= 0) FailLost(guest.rank);
      guest.socket = Descriptor();
      return;
    }
    const bool is_extra = std::exchange(guest.rank, greeting.rank) < 0 && settling_;
    if (greeting.ranks != ranks_) {
      throw CommError(infinicclInvalidUsage,
                      Concat("ranks disagree: rank 0 gave nranks ", ranks_, ", but rank ",
                             greeting.rank, " gave ", greeting.ranks));
    }
    if (is_extra || std::erase(absent, greeting.rank) == 0) {
      throw CommError(infinicclInvalidUsage, Concat("two callers both claim rank ", greeting.rank));
    }
  }

  // A guest that has gone is noticed later, by all.
  void AnswerAll(Answer answer, int file) const {
    Parcel parcel(answer);
    cmsghdr* rights = CMSG_FIRSTHDR(&parcel.message);
    rights->cmsg_len = CMSG_LEN(sizeof(file));
    rights->cmsg_level = SOL_SOCKET;
    rights->cmsg_type = SCM_RIGHTS;
    std::memcpy(CMSG_DATA(rights), &file, sizeof(file));
    if (file < 0) parcel.message.msg_controllen = 0;
    for (const Guest& guest : guests_) sendmsg(guest.socket.get(), &parcel.message, MSG_NOSIGNAL);
  }

  int rank_;
  int ranks_;
  std::chrono::duration<double> timeout_;
  Clock::time_point start_ = Clock::now();
  sockaddr_un address_{};
  std::vector<Guest> guests_;
  // Every rank has arrived.
  bool settling_ = false;
};

}  // namespace

Invitation Invitation::New() {
  Invitation invitation{{}, ThisHost()};
  std::random_device entropy;
  std::ranges::generate(invitation.token, [&] { return "0123456789abcdef"[entropy() % 16]; });
  return invitation;
}

void Meet(const Invitation& invitation, int rank, int ranks, std::chrono::duration<double> timeout,
          const Settle& settle) {
  if (invitation.host != ThisHost()) {
    Fail(Error::Kind::kNotSupported,
         "id was made on another host or in another network namespace, and shared memory cannot "
         "reach there; across hosts, start under mpirun and use CommInitAll");
  }
  Meeting meeting(invitation, rank, ranks, timeout);
  rank == 0 ? meeting.Host(settle) : meeting.Visit(settle);
}

}  // namespace infini::cpu
