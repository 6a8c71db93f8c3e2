// A letter goes as its length and then in pieces, which are short enough that MPI usually sends
// them at once, before they are asked for. A thread drives on whatever MPI has held back.
#include "backends/mpi/mailbox.h"

#include <algorithm>
#include <deque>
#include <list>
#include <thread>
#include <tuple>
#include <utility>

namespace infini::mpi {
namespace {

using ccl::CommError;
using ccl::Letter;
using namespace std::chrono_literals;

constexpr std::size_t kPieceBytes = 32768;

// A letter on its way in or out. MPI points into it until its requests are done.
struct Parcel {
  bool IsDelivered() {
    while (!requests.empty() && IsDone(requests.front())) requests.pop_front();
    return requests.empty();
  }

  template <typename Start>
  void StartPieces(const Start& start) {
    for (std::size_t offset = 0; offset < size; offset += kPieceBytes) {
      requests.push_back(start(letter.data() + offset, std::min(kPieceBytes, size - offset)));
    }
  }

  std::size_t size = 0;
  Letter letter = {};
  std::deque<MPI_Request> requests = {};
};

// It outlives its mailbox while letters are leaving. The library's lock guards it.
struct Outbox {
  explicit Outbox(std::unique_ptr<Channel> taken) : channel(std::move(taken)) {}
  Outbox(const Outbox&) = delete;
  Outbox& operator=(const Outbox&) = delete;
  // A send cannot be cancelled, so its memory stays.
  ~Outbox() {
    for (std::unique_ptr<Parcel>& parcel : parcels) std::ignore = parcel.release();
  }

  // Whether any is left.
  bool Flush() {
    parcels.remove_if([](const auto& parcel) { return parcel->IsDelivered(); });
    return !parcels.empty();
  }

  std::unique_ptr<Channel> channel;
  std::list<std::unique_ptr<Parcel>> parcels;
  bool has_courier = false;
};

// It shares a core with the rank's work, so it never spins.
void RunCourier(const std::shared_ptr<Outbox>& outbox) {
  for (auto pause = 100us;; pause = std::min(2 * pause, 1000us)) {
    std::this_thread::sleep_for(pause);
    const auto lock = LockLibrary();
    try {
      outbox->has_courier = !IsFinalized() && !outbox->channel->HasFailed() && outbox->Flush();
    } catch (const CommError& error) {
      outbox->channel->Fail(error.result(), error.what());
      outbox->has_courier = false;
    }
    if (!outbox->has_courier) return;
  }
}

class MpiMailbox final : public ccl::Mailbox {
 public:
  explicit MpiMailbox(std::unique_ptr<Channel> channel)
      : channel_(*channel), outbox_(std::make_shared<Outbox>(std::move(channel))) {
    channel_.KeepCommunicator();
  }

  void Post(int peer, Letter letter) override {
    const auto lock = LockLibrary();
    channel_.RequireSound();
    if (peer == channel_.rank()) return own_.push_back(std::move(letter));
    Parcel& parcel = *outbox_->parcels.emplace_back(std::make_unique<Parcel>());
    parcel.size = letter.size();
    parcel.letter = std::move(letter);
    const auto send = [&](const void* data, std::size_t size) {
      return channel_.Send(data, size, peer, kMessageTag);
    };
    parcel.requests.push_back(send(&parcel.size, sizeof(parcel.size)));
    parcel.StartPieces(send);
    if (!outbox_->Flush() || outbox_->has_courier) return;
    std::thread(RunCourier, outbox_).detach();
    outbox_->has_courier = true;
  }

  Letter Take(int peer) override {
    if (peer == channel_.rank()) return TakeOwn();
    auto parcel = std::make_unique<Parcel>();
    try {
      Receive(*parcel, peer);
    } catch (const CommError& error) {
      Abandon(std::move(parcel), error.what());
      throw;
    } catch (...) {
      Abandon(std::move(parcel), Concat("rank ", channel_.rank(), " was interrupted"));
      throw;
    }
    return std::move(parcel->letter);
  }

  void Fail(std::string_view reason) noexcept override {
    const auto lock = LockLibrary();
    channel_.Fail(infinicclRemoteError, reason);
  }

 private:
  Letter TakeOwn() {
    const auto lock = LockLibrary();
    if (own_.empty()) {
      channel_.RequireSound();
      throw CommError(infinicclInvalidUsage, "a rank awaits a letter from itself");
    }
    Letter letter = std::move(own_.front());
    own_.pop_front();
    return letter;
  }

  void Receive(Parcel& parcel, int peer) {
    const auto receive = [&](void* data, std::size_t size) {
      return channel_.Receive(data, size, peer, kMessageTag);
    };
    Await(parcel, peer,
          [&] { parcel.requests.push_back(receive(&parcel.size, sizeof(parcel.size))); });
    parcel.letter.resize(parcel.size);
    Await(parcel, peer, [&] { parcel.StartPieces(receive); });
  }

  template <typename Start>
  void Await(Parcel& parcel, int peer, const Start& start) {
    bool started = false;
    for (Patience patience;; patience.Pause()) {
      const auto lock = LockLibrary();
      channel_.RequireSound();
      if (!std::exchange(started, true)) start();
      const std::size_t left = parcel.requests.size();
      if (parcel.IsDelivered()) return;
      if (parcel.requests.size() < left) patience.Renew();
      if (!channel_.IsOverdue(patience.waited())) continue;
      const std::set<int>& silent = channel_.silent_ranks();
      throw CommError(
          infinicclRemoteError,
          Concat(Lateness(channel_.rank(), channel_.options()),
                 "a message; absent ranks: ", Join(silent.empty() ? std::set<int>{peer} : silent)));
    }
  }

  // A receive that has begun cannot be cancelled, so its memory stays.
  void Abandon(std::unique_ptr<Parcel> parcel, std::string_view reason) noexcept {
    Fail(reason);
    const auto lock = LockLibrary();
    for (MPI_Request& request : parcel->requests) Release(request, /*is_receive=*/true);
    std::ignore = parcel.release();
  }

  Channel& channel_;
  std::shared_ptr<Outbox> outbox_;
  std::deque<Letter> own_;
};

}  // namespace

std::unique_ptr<ccl::Mailbox> MakeMailbox(std::unique_ptr<Channel> channel) {
  return std::make_unique<MpiMailbox>(std::move(channel));
}

}  // namespace infini::mpi
