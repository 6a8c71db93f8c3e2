#pragma once

#include <map>
#include <mutex>
#include <set>
#include <utility>
#include <vector>

#include "standin/runtimes.h"
#include "standin_acl.h"

namespace standin::acl {

struct Context {
  int device;
  StreamPtr default_stream;
};

struct StreamRecord {
  Context* context;
  StreamPtr stream;
  bool capturing = false;
};

struct State {
  std::recursive_mutex mutex;
  bool initialized = false;
  std::map<int, Context*> default_contexts;
  std::set<Context*> contexts;
  std::map<aclrtStream, StreamRecord> streams;
  std::set<std::pair<int, int>> peers;
};

State& TheState();
Context& CurrentContext();

void Synchronize(const std::vector<Mark>& marks);

template <typename T>
T& Out(T* pointer) {
  Require(pointer != nullptr, ACL_ERROR_INVALID_PARAM, "a pointer argument is null");
  return *pointer;
}

}  // namespace standin::acl
