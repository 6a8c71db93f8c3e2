// What a kernel, as the stand-in compiler rewrites it, calls in the emulator. C++17, and light.
//
// One kernel runs at a time, and one block of it. Its threads take turns on one host thread.
#pragma once

#include <cstddef>
#include <cstdint>

namespace standin::gpu {

struct Index {
  unsigned x, y, z;
};

// How one vendor's devices differ from another's.
struct Model {
  int warp_size;
  // The most threads of a kernel without launch bounds.
  int unbounded_threads;
  int shared_bytes;
  int opt_in_shared_bytes;
};

struct Position {
  Index thread, block, block_size, grid_size;
  // Differs for every block that is ever run.
  std::uint64_t block_serial;
  void* dynamic_shared;
};
extern Position position;

// Launches

struct Description {
  const char* name;
  const char* signature;
  int most_threads;
};
// While set, a kernel writes its description there instead of running.
extern Description* asked_description;

inline bool Describes(const char* name, const char* signature, int most_threads = 0, int = 0) {
  if (asked_description == nullptr) return false;
  *asked_description = {name, signature, most_threads};
  return true;
}

// A kernel with its arguments.
class Invocation {
 public:
  virtual ~Invocation();
  virtual void Run() const = 0;
};

struct Launch {
  Model model;
  Index grid, block;
  std::size_t shared_bytes;
  void* stream;
};

// Takes `invocation`. A refusal becomes the thread's last error.
void LaunchKernel(const char* name, const Launch& launch, const void* kernel,
                  const Invocation* invocation);

// Shared memory

// One `__shared__` declaration. Its bytes are followed by a page that faults.
struct SharedVariable {
  SharedVariable(std::size_t size, std::size_t alignment);
  void Declare() {
    if (block_serial != position.block_serial) EnterBlock();
  }
  void EnterBlock();

  void* bytes;
  std::size_t size;
  std::uint64_t block_serial = 0;
};

std::uint32_t SharedAddress(const void* pointer);

// Threads together

// Returns how many threads of the block gave a true `vote`.
int Barrier(int line, bool vote);

enum class Shuffle : std::uint8_t { kIndex, kUp, kDown, kXor };

// A mask has `mask_bits` bits, which repeat across a wider warp.
std::uint64_t ShuffleBits(Shuffle kind, std::uint64_t mask, int mask_bits, std::uint64_t value,
                          int operand, int width);
std::uint64_t Ballot(std::uint64_t mask, int mask_bits, bool vote);

// PTX

enum class Half : std::uint8_t { kF16, kBf16 };

struct MmaFragments {
  std::uint32_t a[4];
  std::uint32_t b[2];
  float c[4];
};
// m16n8k16. The result replaces `c`.
void Mma(Half type, MmaFragments& fragments);
void LoadMatrices(int count, bool transposed, std::uint32_t address, std::uint32_t* registers);
void CopyAsync(std::uint32_t to, std::uintptr_t from, std::uint32_t size, std::uint32_t from_size);
void CommitCopies();
void WaitForCopies(int groups_left);

}  // namespace standin::gpu
