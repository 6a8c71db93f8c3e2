#include "llm/device/mailboxes.h"

#include <condition_variable>
#include <deque>
#include <map>
#include <mutex>
#include <utility>

#include "ccl/job.h"
#include "infini/error.h"

namespace infini::llm {
namespace {

struct PostOffice {
  std::mutex mutex;
  std::condition_variable changed;
  // By sender and receiver.
  std::map<std::pair<int, int>, std::deque<Letter>> letters;
  bool has_failed = false;
};

class LocalMailbox final : public Mailbox {
 public:
  LocalMailbox(std::shared_ptr<PostOffice> office, int rank)
      : office_(std::move(office)), rank_(rank) {}

  void Post(int peer, Letter letter) override {
    const std::scoped_lock lock(office_->mutex);
    office_->letters[{rank_, peer}].push_back(std::move(letter));
    office_->changed.notify_all();
  }

  Letter Take(int peer) override {
    std::unique_lock lock(office_->mutex);
    std::deque<Letter>& letters = office_->letters[{peer, rank_}];
    office_->changed.wait(lock, [&] { return !letters.empty() || office_->has_failed; });
    if (letters.empty()) throw Error(Error::Kind::kRuntime, "another rank has failed");
    Letter letter = std::move(letters.front());
    letters.pop_front();
    return letter;
  }

  // The thread that failed reports the cause.
  void Fail(std::string_view /*reason*/) noexcept override {
    const std::scoped_lock lock(office_->mutex);
    office_->has_failed = true;
    office_->changed.notify_all();
  }

 private:
  std::shared_ptr<PostOffice> office_;
  int rank_;
};

template <typename Work>
auto WithErrors(const Work& work) {
  try {
    return work();
  } catch (const ccl::CommError& error) {
    throw Error(Error::Kind::kRuntime, error.what());
  }
}

class RemoteMailbox final : public Mailbox {
 public:
  void Post(int peer, Letter letter) override {
    WithErrors([&] { link_->Post(peer, std::move(letter)); });
  }
  Letter Take(int peer) override {
    return WithErrors([&] { return link_->Take(peer); });
  }
  void Fail(std::string_view reason) noexcept override { link_->Fail(reason); }

 private:
  std::unique_ptr<Mailbox> link_ = WithErrors(ccl::ConnectMailbox);
};

}  // namespace

std::vector<std::unique_ptr<Mailbox>> LocalMailboxes(std::size_t count) {
  const auto office = std::make_shared<PostOffice>();
  std::vector<std::unique_ptr<Mailbox>> mailboxes(count);
  for (int rank = 0; std::unique_ptr<Mailbox>& mailbox : mailboxes) {
    mailbox = std::make_unique<LocalMailbox>(office, rank++);
  }
  return mailboxes;
}

std::unique_ptr<Mailbox> JobMailbox() { return std::make_unique<RemoteMailbox>(); }

void RequireSize(const Letter& letter, std::size_t size, std::size_t sender) {
  if (letter.size() == size) return;
  throw Error(Error::Kind::kRuntime,
              Concat("ranks disagree: rank ", sender, " sent ", letter.size(), " bytes where ",
                     size, " were due; all processes must make the same calls"));
}

Launch CurrentLaunch() {
  const auto on_host = static_cast<std::size_t>(ccl::LaunchedLocalSize());
  return {static_cast<std::size_t>(ccl::LaunchedSize()), on_host,
          static_cast<std::size_t>(ccl::LaunchedLocalRank()) % on_host};
}

}  // namespace infini::llm
