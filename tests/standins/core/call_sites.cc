// Failing each place from which the product calls a vendor's function, once.
#include "call_sites.h"

#include <execinfo.h>

#include <algorithm>
#include <array>
#include <atomic>
#include <iterator>
#include <mutex>
#include <set>
#include <sstream>
#include <string_view>
#include <utility>
#include <vector>

#include "standin/core.h"

namespace standin {
namespace {

// The innermost frames. They reach past a backend's helpers, to the code that owns the resources.
using Site = std::array<void*, 12>;

struct Sites {
  std::atomic<bool> armed = false;
  std::mutex mutex;
  std::vector<std::string> spared;
  std::set<Site> failed;
  Site latest = {};
  std::string function;
};

Sites& TheSites() {
  static auto* sites = new Sites;
  return *sites;
}

}  // namespace

bool FailsAtThisSite(const char* function) {
  Sites& sites = TheSites();
  if (!sites.armed) return false;
  const std::scoped_lock lock(sites.mutex);
  const auto names_it = [&](const std::string& part) {
    return std::string_view(function).find(part) != std::string_view::npos;
  };
  if (!sites.armed || std::ranges::any_of(sites.spared, names_it)) return false;
  Site site = {};
  backtrace(site.data(), site.size());
  if (!sites.failed.insert(site).second) return false;
  sites.armed = false;
  sites.latest = site;
  sites.function = function;
  return true;
}

}  // namespace standin

using standin::TheSites;

void standin_fail_new_site(const char* spared) {
  const std::scoped_lock lock(TheSites().mutex);
  std::istringstream parts(spared);
  TheSites().spared.assign(std::istream_iterator<std::string>(parts), {});
  TheSites().armed = true;
}

const char* standin_take_failed_function() {
  thread_local std::string answer;
  const std::scoped_lock lock(TheSites().mutex);
  TheSites().armed = false;
  answer = std::exchange(TheSites().function, {});
  return answer.c_str();
}

void standin_forget_failed_site() {
  const std::scoped_lock lock(TheSites().mutex);
  TheSites().failed.erase(TheSites().latest);
}
