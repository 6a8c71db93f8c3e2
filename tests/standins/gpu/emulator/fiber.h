// Contexts that take turns on one host thread.
#pragma once

#include <cstddef>

#ifndef __x86_64__
#include <ucontext.h>
#endif

namespace standin::gpu {

#ifdef __x86_64__
struct Context {
  void* stack_pointer;
};
extern "C" [[gnu::visibility("hidden")]] void SwitchContext(Context* from, Context* to);
#else
using Context = ucontext_t;
inline void SwitchContext(Context* from, Context* to) { swapcontext(from, to); }
#endif

// A switch to `context` will call `entry`, which must not return, on the stack numbered `stack`.
void PrepareContext(Context& context, int stack, void (*entry)());

}  // namespace standin::gpu
