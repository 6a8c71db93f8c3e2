#pragma once

#include <map>
#include <mutex>
#include <set>
#include <thread>
#include <utility>
#include <vector>

#include "standin/runtimes.h"
#include "standin_acl.h"

namespace standin::acl {

struct Context {
  int device;
  StreamPtr default_stream;
};

struct Model;
struct TaskGroup;

struct StreamRecord {
  Context* context;
  StreamPtr stream;
  std::shared_ptr<Model> capture = nullptr;
  // The tasks so far of an open task group, or of an update to the group `updated`.
  std::shared_ptr<TaskGroup> group = nullptr;
  std::shared_ptr<TaskGroup> updated = nullptr;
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

// The caller holds the lock.
StreamRecord& RecordOf(aclrtStream stream);

bool IsCaptured(aclrtStream stream);
// These two refuse, and spoil the capture in the way.
void RequireNoStrictCapture();
void RequireNoCaptureOnDevice();

void Synchronize(const std::vector<Mark>& marks);

template <typename T>
T& Out(T* pointer) {
  Require(pointer != nullptr, ACL_ERROR_INVALID_PARAM, "a pointer argument is null");
  return *pointer;
}

}  // namespace standin::acl
