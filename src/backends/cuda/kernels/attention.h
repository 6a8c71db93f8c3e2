// Attention as its kernels see it, whichever operator asked. It travels as a kernel parameter.
#pragma once

#include <cstdint>

#include "backends/cuda/kernels/arrivals.h"
#include "backends/cuda/kernels/view.h"

namespace infini::gpu::attention {

// The most queries, keys or blocks of a call, so that sums of positions fit an `int`.
constexpr int kLongest = 1 << 29;

// `[entries, tokens, heads, elements]`, with strides in bytes. Absent if `data` is null.
struct Heads {
  char* data = nullptr;
  Index entry = 0;
  Index token = 0;
  Index head = 0;
  Index element = 0;
};

// `[rows, columns]` in device memory, with strides in elements. Absent if `data` is null.
template <typename T>
struct Table {
  const T* data = nullptr;
  Index row = 0;
  Index column = 0;
};
using Integers = Table<std::int32_t>;

struct Problem {
  DataType dtype;
  // Packed sequences are the tokens of one entry; otherwise a sequence is an entry.
  Heads q;
  Heads out;
  Heads log_sum_exp;
  // An entry is a block of the cache.
  Heads k;
  Heads v;
  // uint8 for fp8, whose scales have a row for each key head.
  DataType cache_dtype;
  bool is_e5m2 = false;
  Table<float> k_scales;
  Table<float> v_scales;
  // A row is a head.
  Table<float> sinks;
  // An element is a key.
  Heads mask;
  DataType mask_dtype;
  Table<float> slopes;

  int sequences = 0;
  // The extents of `q`.
  int entries = 0;
  int tokens = 0;
  int heads = 0;
  int key_heads = 0;
  // Query heads per key head.
  Divisor group;
  int head_size = 0;
  int value_size = 0;
  // Whether all rows of `q`, `k`, `v` and `out` are dense, aligned multiples of 8 elements.
  bool vectorized = false;

  // Prefix sums, for packed sequences.
  Integers query_bounds;
  Integers key_bounds;
  // Otherwise keys run from `key_starts` or 0 to `key_ends` or `key_end`, and `appended` further.
  Integers key_starts;
  Integers key_ends;
  int key_end = 0;
  int appended = 0;
  // What shapes and scalars alone say of the longest sequence.
  int most_queries = 0;
  int most_keys = 0;

  Integers block_table;
  // Without a block table: the one block of each sequence, if not that of its own number.
  Integers cache_rows;
  int blocks = 0;
  Divisor block_size{kLongest};
  // The keys that the blocks of one sequence can hold.
  int capacity = 0;

  float scale = 1;
  float softcap = 0;
  float inverse_softcap = 0;
  // The keys that a query sees before and after its own position.
  int left = kLongest;
  int right = kLongest;
  // Whether the first query is level with the first key, rather than the last with the last.
  bool aligns_starts = false;
};

// New keys and values for the cache, and the rotation of those keys and of the queries.
struct Appendage {
  Heads k;
  Heads v;
  // A token is a position and an element is a pair.
  Heads cos;
  Heads sin;
  int positions = 0;
  int pairs = 0;
  bool interleaved = false;
  bool queries_rotate_in_turn = false;
  // If there are pairs, these are rotated into the problem's `q`.
  Heads q;
};

// How the work is cut into blocks. A row is one query of one head: row `r` of a key head is query
// `r / group` of its head `r % group`. A block takes one tile of rows over one split of their keys.
struct Plan {
  int tile_rows = 0;
  // Tiles per sequence, or 0 where lengths vary too much for that and a block searches for its own.
  int tiles = 0;
  // Tiles of all sequences.
  int slots = 0;
  int splits = 1;
  // Blocks that share a tile's output columns.
  int column_blocks = 1;
  // Of this grid.
  unsigned first_block = 0;
  // With several splits, `[rows of out, splits]` times `value_size` weighted sums, and times 2:
  // the score that the weights are relative to, and their sum.
  float* partial_values = nullptr;
  float* partial_weights = nullptr;
  // `[slots, key heads]`, if the last split of a tile merges them all. Else another kernel does.
  Arrivals* arrivals = nullptr;
};

void Attend(const Problem& problem, rt::Launch& launch);
void Append(const Problem& problem, const Appendage& appendage, rt::Launch& launch);

}  // namespace infini::gpu::attention
