#include "fiber.h"

#include <array>

#include "block.h"
#include "pages.h"

namespace standin::gpu {
namespace {

constexpr std::size_t kStackBytes = std::size_t{256} << 10;

// Staggered, since tops at one offset in their pages would share a set of the cache.
std::size_t UsableBytes(int stack) {
  return kStackBytes - static_cast<std::size_t>(stack) % 64 * 448;
}

char* StackBottom(int stack) {
  static std::array<char*, kMostThreads> bottoms;
  if (bottoms[stack] == nullptr) {
    bottoms[stack] = Reserve(kStackBytes + PageSize()) + PageSize();
    MakeWritable(bottoms[stack], kStackBytes);
  }
  return bottoms[stack];
}

}  // namespace

#ifdef __x86_64__

// swapcontext makes a system call, which would be most of a kernel's time.
asm(R"(
  .pushsection .text
  .globl SwitchContext
  .hidden SwitchContext
  .type SwitchContext, @function
SwitchContext:
  push %rbp; push %rbx; push %r12; push %r13; push %r14; push %r15
  mov %rsp, (%rdi)
  mov (%rsi), %rsp
  pop %r15; pop %r14; pop %r13; pop %r12; pop %rbx; pop %rbp
  ret
  .size SwitchContext, . - SwitchContext
  .popsection
)");

void PrepareContext(Context& context, int stack, void (*entry)()) {
  constexpr int kSavedRegisters = 6;
  auto* top = reinterpret_cast<void (**)()>(StackBottom(stack) + UsableBytes(stack));
  top[-1] = nullptr;
  top[-2] = entry;
  context.stack_pointer = static_cast<void*>(top - 2 - kSavedRegisters);
}

#else

void PrepareContext(Context& context, int stack, void (*entry)()) {
  getcontext(&context);
  context.uc_stack = {.ss_sp = StackBottom(stack), .ss_flags = 0, .ss_size = UsableBytes(stack)};
  makecontext(&context, entry, 0);
}

#endif

}  // namespace standin::gpu
