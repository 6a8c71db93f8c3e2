// What the C++ tests share.
#pragma once

#include <gtest/gtest.h>
#include <sys/wait.h>
#include <unistd.h>

#include <functional>
#include <string>
#include <string_view>
#include <thread>
#include <vector>

#include "infini/rt.h"

namespace infini::test {

inline testing::AssertionResult Contains(std::string_view text, std::string_view part) {
  if (text.find(part) != std::string_view::npos) return testing::AssertionSuccess();
  return testing::AssertionFailure() << "'" << text << "' does not hold '" << part << "'";
}

inline testing::AssertionResult Throws(Error::Kind kind, std::string_view part,
                                       const std::function<void()>& call) {
  try {
    call();
  } catch (const Error& error) {
    if (error.kind() == kind) return Contains(error.what(), part);
    return testing::AssertionFailure() << "an error of another kind: " << error.what();
  }
  return testing::AssertionFailure() << "nothing was thrown";
}

inline testing::AssertionResult Refuses(std::string_view part, const std::function<void()>& call) {
  return Throws(Error::Kind::kInvalidValue, part, call);
}

// Runs `body(0)` to `body(count - 1)` at once, each on a new thread.
inline void OnThreads(int count, const std::function<void(int)>& body) {
  std::vector<std::jthread> threads;
  threads.reserve(count);
  for (int index = 0; index < count; ++index) threads.emplace_back(body, index);
}

// Whether `holds` returns true in a forked child, without hanging there.
inline bool HoldsAfterFork(const std::function<bool()>& holds) {
  const pid_t child = fork();
  if (child == 0) {
    alarm(120);
    _exit(holds() ? 0 : 1);
  }
  int status = 0;
  return waitpid(child, &status, 0) == child && status == 0;
}

class ScopedThreadCount {
 public:
  explicit ScopedThreadCount(int count) { rt::set_num_threads(count); }
  ~ScopedThreadCount() { rt::set_num_threads(previous_); }

 private:
  int previous_ = rt::num_threads();
};

}  // namespace infini::test
