// Streams have no threads: whoever waits runs the work.
#include <atomic>
#include <chrono>
#include <condition_variable>
#include <deque>
#include <mutex>
#include <thread>
#include <utility>
#include <vector>

#include "standin/core.h"

namespace standin {

class Stream {
 public:
  int device = 0;
  std::deque<Work> queue;
  std::uint64_t queued = 0;
  std::uint64_t finished = 0;
  std::thread::id runner;
  std::optional<std::string> failure;
};

class Meeting {
 public:
  std::size_t parties = 0;
  Work work;
  std::vector<Mark> arrivals;
  std::mutex running;
  bool done = false;
  std::exception_ptr failure;
};

namespace {

using Lock = std::unique_lock<std::mutex>;

struct Scheduler {
  std::mutex mutex;
  std::condition_variable changed;
  std::atomic<double> deadline_seconds = 120;

  void Await(Lock& lock, const char* problem, const std::function<bool()>& is_over) {
    if (!changed.wait_for(lock, std::chrono::duration<double>(deadline_seconds), is_over)) {
      throw std::runtime_error(problem);
    }
  }
};

Scheduler& TheScheduler() {
  static auto* scheduler = new Scheduler;
  return *scheduler;
}

std::optional<std::string> Run(const Work& work) {
  try {
    work();
    return std::nullopt;
  } catch (const std::exception& error) {
    RecordFault(std::string("queued work failed: ") + error.what());
    return error.what();
  }
}

void Advance(const Mark& mark) {
  if (mark.stream == nullptr) return;
  Scheduler& scheduler = TheScheduler();
  Stream& stream = *mark.stream;
  Lock lock(scheduler.mutex);
  const auto is_reached = [&] { return stream.finished >= mark.position; };
  while (!is_reached()) {
    if (stream.runner == std::this_thread::get_id()) {
      throw std::runtime_error("streams wait for each other");
    }
    scheduler.Await(lock, "a stream is stuck",
                    [&] { return is_reached() || stream.runner == std::thread::id(); });
    if (is_reached()) break;
    Work work = std::move(stream.queue.front());
    stream.queue.pop_front();
    stream.runner = std::this_thread::get_id();
    lock.unlock();
    std::optional<std::string> failure = Run(std::exchange(work, nullptr));
    lock.lock();
    if (!stream.failure) stream.failure = std::move(failure);
    stream.runner = {};
    ++stream.finished;
    scheduler.changed.notify_all();
  }
}

void Attend(Meeting& meeting) {
  {
    Lock lock(TheScheduler().mutex);
    TheScheduler().Await(lock, "a party never came to a collective",
                         [&] { return meeting.arrivals.size() == meeting.parties; });
  }
  for (const Mark& arrival : meeting.arrivals) Advance(arrival);
  const std::scoped_lock lock(meeting.running);
  if (!std::exchange(meeting.done, true)) {
    try {
      meeting.work();
    } catch (...) {
      meeting.failure = std::current_exception();
    }
  }
  if (meeting.failure) std::rethrow_exception(meeting.failure);
}

void Push(Stream& stream, Work work) {
  stream.queue.push_back(std::move(work));
  ++stream.queued;
}

}  // namespace

StreamPtr NewStream(int device) {
  auto stream = std::make_shared<Stream>();
  stream->device = device;
  return stream;
}

int DeviceOf(const StreamPtr& stream) { return stream->device; }

void Enqueue(const StreamPtr& stream, Work work) {
  const Lock lock(TheScheduler().mutex);
  Push(*stream, std::move(work));
}

Mark EndOf(const StreamPtr& stream) {
  const Lock lock(TheScheduler().mutex);
  return {stream, stream->queued};
}

void EnqueueWait(const StreamPtr& stream, const Mark& mark) {
  Enqueue(stream, [mark] { Advance(mark); });
}

bool IsReached(const Mark& mark) {
  const Lock lock(TheScheduler().mutex);
  return mark.stream == nullptr || mark.stream->finished >= mark.position;
}

std::optional<std::string> Reach(const Mark& mark) {
  if (mark.stream == nullptr) return std::nullopt;
  Advance(mark);
  const Lock lock(TheScheduler().mutex);
  return std::exchange(mark.stream->failure, std::nullopt);
}

MeetingPtr NewMeeting(int parties, Work work) {
  auto meeting = std::make_shared<Meeting>();
  meeting->parties = parties;
  meeting->work = std::move(work);
  return meeting;
}

void Join(const StreamPtr& stream, const MeetingPtr& meeting) {
  const Lock lock(TheScheduler().mutex);
  if (meeting->arrivals.size() == meeting->parties) throw std::logic_error("one party too many");
  meeting->arrivals.push_back({stream, stream->queued});
  Push(*stream, [meeting] { Attend(*meeting); });
  TheScheduler().changed.notify_all();
}

}  // namespace standin

void standin_set_deadline(double seconds) { standin::TheScheduler().deadline_seconds = seconds; }
