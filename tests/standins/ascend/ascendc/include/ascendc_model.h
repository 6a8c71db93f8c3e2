// One vector core of a 910B, without templates: what "kernel_operator.h" and the generated
// launchers call. Whatever breaks one of the core's rules throws, which fails the stream.
#pragma once

#include <cstddef>
#include <cstdint>

#pragma GCC visibility push(default)
namespace ascendc_model {

enum class Type { kFloat, kHalf, kBFloat16, kByte, kWord };
enum class Position { kInput, kOutput, kScratch };
enum class Operation { kAdd, kMultiply, kRoot, kExp, kLog };
enum class Rounding { kNone, kToEven, kAway, kDown };
enum class Flag { kVectorToScalar, kScalarToVector };

// A place in one of the core's buffers. `lease` tells a tensor from those that had it earlier.
struct Local {
  int buffer = -1;
  int lease = 0;
  std::size_t offset = 0;
  Type type = Type::kFloat;
};

struct Global {
  void* data = nullptr;
  std::size_t bytes = 0;
};

struct Blocks {
  std::size_t count;
  std::size_t bytes;
  std::size_t local_gap;
  std::size_t global_gap;
};

std::int64_t BlockIndex();
std::int64_t BlockCount();

void OpenPipe();
int MakeQueue(Position position, int depth, int buffers, std::size_t bytes);
Local Allocate(int queue, Type type);
void Enqueue(int queue, const Local& tensor);
Local Dequeue(int queue, Type type);
void Free(int queue, const Local& tensor);

void Load(const Local& to, const Global& from, const Blocks& blocks, bool padded);
void Store(const Global& to, const Local& from, const Blocks& blocks);

// The second operand is `right`, or `scalar` where that is null.
void Compute(Operation operation, const Local& to, const Local& left, const Local* right,
             float scalar, std::int64_t count);
void Convert(const Local& to, const Local& from, Rounding rounding, std::int64_t count);
void Sum(const Local& to, const Local& from, const Local& scratch, std::int64_t count);
void Max(const Local& to, const Local& from, const Local& scratch, std::int64_t count);
void Fill(const Local& to, float value, std::int64_t count);
// `places` counts bytes.
void Gather(const Local& to, const Local& from, const Local& places, std::int64_t count);
// `other` where the bit is clear.
void Select(const Local& to, const Local& bits, const Local& from, float other, std::int64_t count);
// Each of 8 floats a repeat becomes a whole block.
void Spread(const Local& to, const Local& from, std::int64_t repeats);
// For the result and both operands, in blocks: within a repeat, and from one to the next.
struct Steps {
  std::size_t block[3];
  std::size_t repeat[3];
};
void MultiplyRepeats(const Local& to, const Local& left, const Local& right, std::int64_t count,
                     std::int64_t repeats, const Steps& steps);

// The scalar unit's way to 4 bytes of a buffer, and to global memory.
void* ScalarPlace(const Local& tensor);
const void* GlobalPlace(const Global& tensor, std::size_t offset, std::size_t bytes);

void VectorBarrier();
void FullBarrier();
void Set(Flag flag);
void Wait(Flag flag);

struct Kernel {
  Kernel() = default;
  Kernel(const Kernel&) = delete;
  Kernel& operator=(const Kernel&) = delete;
  virtual ~Kernel() = default;
  virtual void Run() const = 0;
};

// Gives the host's view of device memory, or throws.
using Memory = void* (*)(void* address, std::size_t bytes);

// Runs each block now. Returns how many loads began while their queue still held an earlier tile.
std::int64_t RunBlocks(const Kernel& kernel, std::uint32_t blocks, Memory memory);

// A few bytes that each launch gives its kernel.
std::uint32_t AllocateStatus(void** status, std::size_t size);
std::uint32_t FreeStatus(void* status);

// Queues the kernel on a stream, and takes ownership of it.
std::uint32_t Launch(const char* name, const char* built_for, std::uint32_t blocks, void* stream,
                     void* status, Kernel* kernel);

// Whether the chip is of the family that kernels were built for.
bool RunsHere(const char* built_for);

}  // namespace ascendc_model
#pragma GCC visibility pop
