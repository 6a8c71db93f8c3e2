// Graphs, which ACL calls model run instances.
#pragma once

#include <acl/acl.h>

#include <cstddef>
#include <functional>
#include <memory>
#include <span>
#include <vector>

namespace infini::ascend {

// Its methods want its device current.
class Graph {
 public:
  // Queues one aclnn call.
  using Call = std::function<void(void* stream)>;

  Graph(void* stream, aclmdlRICaptureMode mode);
  Graph(const Graph&) = delete;
  Graph& operator=(const Graph&) = delete;
  // No launch of it may be running.
  ~Graph();

  int device() const { return device_; }

  // Memory for a call that is being captured. The graphs of a stream share it, as they share that
  // stream's scratch memory.
  std::span<char> Workspace(std::size_t size);
  // Captures a call that takes values from the host. Each launch makes it again, in place of the
  // recorded one, while the device runs what comes before it.
  void AddRenewed(Call call);
  void EndCapture();
  void AbandonCapture();

  bool Renews() const { return !renewed_.empty(); }
  // If it renews calls, no earlier launch may be running.
  void Launch(void* stream);

 private:
  struct Renewed {
    Call call;
    // The graph waits for it, and resets it.
    aclrtEvent ready = nullptr;
    aclrtTaskGrp tasks = nullptr;
  };

  void Renew(const Renewed& renewed) const;

  int device_;
  void* captured_;
  aclmdlRI model_ = nullptr;
  aclrtStream renewals_ = nullptr;
  std::vector<Renewed> renewed_;
  std::vector<std::shared_ptr<std::span<char>>> workspaces_;
};

// Null unless `BeginCapture` has been called for the stream; torch_npu's captures do not count.
Graph* CapturingGraph(void* stream);
void BeginCapture(void* stream, aclmdlRICaptureMode mode);
std::shared_ptr<Graph> EndCapture(void* stream);
// Ends the capture, if there is one, of a stream that is about to be destroyed.
void AbandonCapture(void* stream);
// Waits for the current device, which would spoil a capture of another thread's.
void SynchronizeBetweenCaptures();

// A graph is kept until a wait for the stream shows that the launch is over.
void LaunchGraph(const std::shared_ptr<Graph>& graph, void* stream);
void SynchronizeAndReleaseGraphs(void* stream);

}  // namespace infini::ascend
