// Capture, replay, and the updates of task groups.
#include <algorithm>

#include "state.h"

namespace standin::acl {

// Its tasks can be replaced between replays, or during one that has not yet reached them.
struct TaskGroup {
  std::vector<Step> steps;
};

struct Model {
  Context* context;
  aclmdlRICaptureMode mode;
  std::thread::id thread;
  std::vector<Step> steps = {};
  std::vector<std::shared_ptr<TaskGroup>> groups = {};
  bool is_invalid = false;
  Mark latest_run = {};
};

namespace {

thread_local aclmdlRICaptureMode thread_mode = ACL_MODEL_RI_CAPTURE_MODE_GLOBAL;

HandleTable<std::shared_ptr<Model>>& Models() {
  static auto* models =
      new HandleTable<std::shared_ptr<Model>>("graphs", ACL_ERROR_RT_PARAM_INVALID);
  return *models;
}

std::shared_ptr<TaskGroup> GroupOf(aclrtTaskGrp handle) {
  for (const auto& [name, model] : Models().all()) {
    const auto found = std::ranges::find(model->groups, handle, &std::shared_ptr<TaskGroup>::get);
    if (found != model->groups.end()) return *found;
  }
  throw Refusal(ACL_ERROR_RT_PARAM_INVALID, "not a task group of a graph");
}

int LockedCall(const char* name, const std::function<void()>& body) {
  const std::scoped_lock lock(TheState().mutex);
  return Call(name, body);
}

StreamRecord& CapturedRecord(aclrtStream stream) {
  StreamRecord& record = RecordOf(stream);
  Require(record.capture != nullptr, ACL_ERROR_RT_STREAM_NOT_CAPTURED,
          "the stream is not captured");
  return record;
}

void RefuseIf(const std::function<bool(const Model&)>& forbids, const char* rule) {
  const std::scoped_lock lock(TheState().mutex);
  for (const auto& [handle, record] : TheState().streams) {
    if (record.capture == nullptr || !forbids(*record.capture)) continue;
    record.capture->is_invalid = true;
    throw Refusal(ACL_ERROR_RT_CAPTURE_MODE_NOT_SUPPORT, rule);
  }
}

}  // namespace

void SubmitStep(aclrtStream stream, Step step, bool is_operator) {
  std::unique_lock lock(TheState().mutex);
  if (stream != nullptr) {
    StreamRecord& record = RecordOf(stream);
    if (record.group != nullptr) {
      Require(is_operator, ACL_ERROR_STREAM_TASK_GROUP_STATUS, "a task group holds only operators");
      return record.group->steps.push_back(std::move(step));
    }
    if (record.capture != nullptr) return record.capture->steps.push_back(std::move(step));
  }
  const StreamPtr queue = ResolveStream(stream);
  lock.unlock();
  step(queue);
}

bool IsCaptured(aclrtStream stream) {
  const std::scoped_lock lock(TheState().mutex);
  return stream != nullptr && RecordOf(stream).capture != nullptr;
}

void RequireNoStrictCapture() {
  if (thread_mode == ACL_MODEL_RI_CAPTURE_MODE_RELAXED) return;
  RefuseIf(
      [](const Model& model) {
        if (model.mode == ACL_MODEL_RI_CAPTURE_MODE_RELAXED) return false;
        return model.thread == std::this_thread::get_id() ||
               (model.mode == ACL_MODEL_RI_CAPTURE_MODE_GLOBAL && thread_mode == model.mode);
      },
      "this call needs the relaxed mode during a capture");
}

void RequireNoCaptureOnDevice() {
  const Context* context = &CurrentContext();
  RefuseIf([&](const Model& model) { return model.context == context; },
           "a stream of the device is being captured");
}

}  // namespace standin::acl

using namespace standin;
using namespace standin::acl;

aclError aclmdlRICaptureBegin(aclrtStream stream, aclmdlRICaptureMode mode) {
  return LockedCall(__func__, [&] {
    Require(stream != nullptr, ACL_ERROR_RT_FEATURE_NOT_SUPPORT,
            "the default stream cannot be captured");
    StreamRecord& record = RecordOf(stream);
    Require(record.capture == nullptr, ACL_ERROR_RT_STREAM_CAPTURED,
            "the stream is captured already");
    record.capture =
        std::make_shared<Model>(Model{record.context, mode, std::this_thread::get_id()});
  });
}

// The capture ends even if the call fails.
aclError aclmdlRICaptureEnd(aclrtStream stream, aclmdlRI* modelRI) {
  const std::scoped_lock lock(TheState().mutex);
  const auto found = TheState().streams.find(stream);
  StreamRecord ended{};
  if (found != TheState().streams.end()) {
    ended.capture = std::exchange(found->second.capture, nullptr);
    ended.group = std::exchange(found->second.group, nullptr);
  }
  return Call(__func__, [&] {
    RecordOf(stream);
    const std::shared_ptr<Model>& model = ended.capture;
    Require(model != nullptr, ACL_ERROR_RT_STREAM_NOT_CAPTURED, "the stream is not captured");
    Require(model->mode == ACL_MODEL_RI_CAPTURE_MODE_RELAXED ||
                model->thread == std::this_thread::get_id(),
            ACL_ERROR_RT_STREAM_CAPTURE_WRONG_THREAD, "another thread began the capture");
    Require(!model->is_invalid && ended.group == nullptr, ACL_ERROR_RT_STREAM_CAPTURE_INVALIDATED,
            "the capture has been spoilt");
    Out(modelRI) = Models().Add(model);
  });
}

aclError aclmdlRICaptureGetInfo(aclrtStream stream, aclmdlRICaptureStatus* status, aclmdlRI*) {
  return Call(__func__, [&] {
    Out(status) =
        IsCaptured(stream) ? ACL_MODEL_RI_CAPTURE_STATUS_ACTIVE : ACL_MODEL_RI_CAPTURE_STATUS_NONE;
  });
}

aclError aclmdlRICaptureThreadExchangeMode(aclmdlRICaptureMode* mode) {
  return Call(__func__, [&] { std::swap(Out(mode), thread_mode); });
}

aclError aclmdlRIExecuteAsync(aclmdlRI modelRI, aclrtStream stream) {
  return Call(__func__, [&] {
    std::unique_lock lock(TheState().mutex);
    const std::shared_ptr<Model> model = Models()[modelRI];
    Require(model->context == &CurrentContext(), ACL_ERROR_RT_MODEL_CONTEXT,
            "the graph is of another context");
    const StreamPtr queue = ResolveStream(stream);
    lock.unlock();
    for (const Step& step : model->steps) step(queue);
    lock.lock();
    model->latest_run = EndOf(queue);
  });
}

aclError aclmdlRIDestroy(aclmdlRI modelRI) {
  return LockedCall(__func__, [&] {
    if (!IsReached(Models()[modelRI]->latest_run))
      RecordFault("a graph was destroyed while it ran");
    Models().Remove(modelRI);
  });
}

aclError aclmdlRICaptureTaskGrpBegin(aclrtStream stream) {
  return LockedCall(__func__, [&] {
    StreamRecord& record = CapturedRecord(stream);
    Require(record.group == nullptr, ACL_ERROR_STREAM_TASK_GROUP_STATUS, "a task group is open");
    record.group = std::make_shared<TaskGroup>();
  });
}

aclError aclmdlRICaptureTaskGrpEnd(aclrtStream stream, aclrtTaskGrp* handle) {
  return LockedCall(__func__, [&] {
    StreamRecord& record = CapturedRecord(stream);
    const std::shared_ptr<TaskGroup> group = std::exchange(record.group, nullptr);
    Require(group != nullptr, ACL_ERROR_STREAM_TASK_GROUP_STATUS, "no task group is open");
    record.capture->groups.push_back(group);
    // The tasks are read only when the replay gets to them.
    record.capture->steps.emplace_back([group](const StreamPtr& queue) {
      Enqueue(queue, [group, device = DeviceOf(queue)] {
        const StreamPtr inner = NewStream(device);
        for (const Step& step : group->steps) step(inner);
        if (const auto failure = Reach(EndOf(inner))) throw std::runtime_error(*failure);
      });
    });
    Out(handle) = group.get();
  });
}

aclError aclmdlRICaptureTaskUpdateBegin(aclrtStream stream, aclrtTaskGrp handle) {
  return LockedCall(__func__, [&] {
    ResolveStream(stream);
    StreamRecord& record = RecordOf(stream);
    Require(record.group == nullptr, ACL_ERROR_STREAM_TASK_GROUP_STATUS, "an update is open");
    record.updated = GroupOf(handle);
    record.group = std::make_shared<TaskGroup>();
  });
}

// The update ends even if the call fails.
aclError aclmdlRICaptureTaskUpdateEnd(aclrtStream stream) {
  const std::scoped_lock lock(TheState().mutex);
  const auto found = TheState().streams.find(stream);
  const auto fresh =
      found == TheState().streams.end() ? nullptr : std::exchange(found->second.group, nullptr);
  return Call(__func__, [&] {
    StreamRecord& record = RecordOf(stream);
    const std::shared_ptr<TaskGroup> group = std::exchange(record.updated, nullptr);
    Require(group && fresh, ACL_ERROR_STREAM_TASK_GROUP_STATUS, "no update is open");
    Require(fresh->steps.size() == group->steps.size(), ACL_ERROR_STREAM_TASK_GROUP_STATUS,
            "an update must have as many tasks as its group");
    Enqueue(record.stream, [group, fresh] { group->steps = fresh->steps; });
  });
}
