// What the stand-ins for BLAS and collectives need from that of the GPU runtime.
//
// Call these inside `standin::Call`: they throw a `standin::Refusal` with CUDA's code. A `stream`
// is a vendor's handle, or null for the current device's legacy stream. Check a range of device
// memory with `standin::Access`, inside the work.
#pragma once

#include "standin/core.h"

namespace standin::gpu {

int CurrentDevice();
int DeviceOfStream(void* stream);
bool IsCapturing(void* stream);

// Queues `work`, or adds it to the graph that `stream` captures. It may use device pointers.
void Submit(void* stream, Work work);

// For work that spans streams: `step` is called now, or else at each launch of the graph, with the
// queue that it is to `Join` to a meeting.
using Step = std::function<void(const StreamPtr& queue)>;
void SubmitStep(void* stream, Step step);

// `work`, allowed to use device pointers. A meeting's work needs this.
Work OnDevice(Work work);

// For a call that allocates or synchronises: refuses, and spoils the graph, during a capture.
void RequireNoCapture();

// For a call that allocates, which may wait for every GPU: the same, and it is counted as
// "allocations that could hang" if a queued collective still lacks a rank of this process.
void NoteAllocation();

// How a library of collectives tells whether one does.
void WatchCollectives(bool (*one_lacks_a_rank)());

inline void Require(bool holds, int code, const char* rule) {
  if (!holds) throw Refusal(code, rule);
}

}  // namespace standin::gpu
