#include "backends/cpu/kernels/rotary.h"

#include "backends/cpu/kernels/registration.h"
#include "backends/cpu/thread_pool.h"
#include "ops/args/rotary_embedding.h"

namespace infini::cpu {
namespace {

// One position's factors, laid out for vector loops over a head.
class Angles {
 public:
  Angles(const Rotation& rotation, LocalMemory& memory)
      : rotation_(rotation),
        half_(Extent(rotation.cos, 1)),
        cos_(memory.Take<float>(2 * half_)),
        sin_(memory.Take<float>(2 * half_)) {}

  void MoveTo(Index position) {
    const auto widen = [&](const Tensor& table, float* to) {
      Widen(Address(table, position * table.stride(0)), table.dtype(), table.stride(1), half_, to);
    };
    widen(rotation_.cos, cos_);
    widen(rotation_.sin, sin_);
    if (rotation_.inverse) {
      for (Index i = 0; i < half_; ++i) sin_[i] = -sin_[i];
    }
    if (!rotation_.interleaved) return;
    for (Index i = half_ - 1; i >= 0; --i) {
      cos_[2 * i + 1] = cos_[2 * i] = cos_[i];
      sin_[2 * i + 1] = sin_[i];
      sin_[2 * i] = -sin_[i];
    }
  }

  template <typename T>
  void Apply(T* x) const {
    const float* cos = cos_;
    const float* sin = sin_;
    if (rotation_.interleaved) {
      return ForEachVector(2 * half_, [=](Index i, auto lanes) {
        const Vec pairs = lanes.Load(x + i);
        const Vec swapped = Shuffle<LaneAcross<1>>(pairs, pairs);
        lanes.Store(x + i, pairs * lanes.Load(cos + i) + swapped * lanes.Load(sin + i));
      });
    }
    T* y = x + half_;
    ForEachVector(half_, [=](Index i, auto lanes) {
      const Vec first = lanes.Load(x + i);
      const Vec second = lanes.Load(y + i);
      const Vec c = lanes.Load(cos + i);
      const Vec s = lanes.Load(sin + i);
      lanes.Store(x + i, first * c - second * s);
      lanes.Store(y + i, second * c + first * s);
    });
  }

 private:
  const Rotation& rotation_;
  Index half_;
  float* cos_;
  float* sin_;
};

void RotaryEmbedding(const ops::RotaryEmbeddingArgs& args, rt::Launch& /*launch*/) {
  const Index half = Extent(args.cos_sin_cache, 1) / 2;
  const Rotation rotation{rt::Narrow(args.cos_sin_cache, 1, 0, half),
                          rt::Narrow(args.cos_sin_cache, 1, half, half), !args.is_neox,
                          args.inverse, args.rope_dim_offset};
  const auto rotate = [&](const Tensor& tensor) {
    const bool has_head_axis = tensor.ndim() == args.positions.ndim() + 2;
    Rotate(rotation, args.positions,
           has_head_axis
               ? tensor
               : rt::SplitAxis(tensor, -1, Extent(tensor, -1) / args.head_size, args.head_size));
  };
  rotate(args.query);
  if (args.key) rotate(*args.key);
}

const Registration<RotaryEmbedding> kRotaryEmbedding;

}  // namespace

void Rotate(const Rotation& rotation, const Tensor& positions, const Tensor& heads) {
  const Index width = 2 * Extent(rotation.cos, 1);
  const Tensor rotated = rt::Narrow(heads, -1, rotation.offset, width);
  if (rotated.numel() == 0) return;
  const Index head_count = Extent(heads, -2);
  rt::VisitFloat(heads.dtype(), [&]<typename T>(T) {
    ParallelFor(Count(positions), head_count * width, [&](Index begin, Index end) {
      LocalMemory memory;
      Angles angles(rotation, memory);
      const Rows<T> rows(rotated, memory);
      for (Index token = begin; token < end; ++token) {
        angles.MoveTo(IndexAt(positions, token));
        for (Index row = token * head_count; row < (token + 1) * head_count; ++row) {
          angles.Apply(rows.Read(row));
          rows.Commit(row);
        }
      }
    });
  });
}

}  // namespace infini::cpu
