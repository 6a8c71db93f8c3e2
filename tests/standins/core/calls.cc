// Counters, faults and injected errors.
#include <cstdlib>
#include <map>
#include <mutex>
#include <set>
#include <utility>

#include "call_sites.h"
#include "standin/core.h"

namespace standin {
namespace {

constexpr int kFaultCode = 500000;

struct Injection {
  int code;
  int skip;
};

struct Ledger {
  std::mutex mutex;
  std::map<std::string, std::int64_t> counters;
  std::map<std::string, Injection> injections;
  std::set<std::string> ignored;
  std::string faults;
};

// Never destroyed, since callers' destructors may run later.
Ledger& TheLedger() {
  static auto* ledger = new Ledger;
  return *ledger;
}

thread_local std::string last_message;
thread_local std::string answer;

// The code to return in place of running the function.
std::optional<int> Intercept(const char* name) {
  Ledger& ledger = TheLedger();
  const std::scoped_lock lock(ledger.mutex);
  ++ledger.counters[name];
  if (ledger.ignored.contains(name)) return 0;
  if (FailsAtThisSite(name)) {
    last_message = std::string("injected into ") + name;
    return kFaultCode;
  }
  const auto found = ledger.injections.find(name);
  if (found == ledger.injections.end() || found->second.skip-- > 0) return std::nullopt;
  const int code = found->second.code;
  if (found->second.skip == -1) ledger.injections.erase(found);
  last_message = std::string("injected into ") + name;
  return code;
}

}  // namespace

int Call(const char* name, const std::function<void()>& body) {
  if (const std::optional<int> code = Intercept(name)) return *code;
  try {
    body();
    return 0;
  } catch (const Refusal& refusal) {
    last_message = refusal.what();
    return refusal.code;
  } catch (const std::exception& error) {
    last_message = error.what();
    RecordFault(std::string(name) + ": " + error.what());
    return kFaultCode;
  }
}

std::string TakeLastMessage() { return std::exchange(last_message, {}); }

void RecordFault(const std::string& message) {
  const std::scoped_lock lock(TheLedger().mutex);
  TheLedger().faults.append(message).append("\n");
}

void Count(const std::string& counter, std::int64_t change) {
  const std::scoped_lock lock(TheLedger().mutex);
  TheLedger().counters[counter] += change;
}

int DeviceCount() {
  const char* count = std::getenv("STANDIN_DEVICES");
  return count == nullptr ? 2 : std::stoi(count);
}

}  // namespace standin

using standin::answer;
using standin::TheLedger;

std::int64_t standin_count(const char* counter) {
  const std::scoped_lock lock(TheLedger().mutex);
  return TheLedger().counters[counter];
}

const char* standin_counters() {
  const std::scoped_lock lock(TheLedger().mutex);
  answer.clear();
  for (const auto& [name, value] : TheLedger().counters) {
    answer.append(name).append("=").append(std::to_string(value)).append("\n");
  }
  return answer.c_str();
}

const char* standin_take_faults() {
  const std::scoped_lock lock(TheLedger().mutex);
  answer = std::exchange(TheLedger().faults, {});
  return answer.c_str();
}

void standin_inject(const char* function, int code, int skip) {
  const std::scoped_lock lock(TheLedger().mutex);
  TheLedger().injections[function] = {code, skip};
}

int standin_clear_injections() {
  const std::scoped_lock lock(TheLedger().mutex);
  return static_cast<int>(std::exchange(TheLedger().injections, {}).size());
}

void standin_ignore(const char* function, int on) {
  const std::scoped_lock lock(TheLedger().mutex);
  if (on != 0) {
    TheLedger().ignored.insert(function);
  } else {
    TheLedger().ignored.erase(function);
  }
}
