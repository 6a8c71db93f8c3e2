// What the other Neuware stand-ins need from that of libcnrt. Call these inside `standin::Call`:
// they throw a `standin::Refusal` with CNRT's code.
//
// A null queue is the calling thread's own, as with CNDrv 2. No queue is ordered with another.
#pragma once

#include <cnrt.h>

#include "standin/core.h"

namespace standin::cnrt {

// STANDIN_MLU names the model. Those before the 500 series have none.
bool HasBFloat16();

int CurrentDevice();
int DeviceOfQueue(cnrtQueue_t queue);

// Puts work on a stream. A graph runs its steps again at each launch.
using Step = std::function<void(const StreamPtr&)>;

// These add to the queue, or to the graph that it is capturing. They refuse a queue of another
// device than the current one.
void SubmitStep(cnrtQueue_t queue, const Step& step);
void Submit(cnrtQueue_t queue, Work work);

// For a call that a global capture forbids, such as an allocation. Spoils that capture.
void RequireNoCapture();

}  // namespace standin::cnrt
