// A thread takes one channel of one token. Since `out` may be `input`, and a sequence may write the
// slot that it reads, a first kernel sets aside all that the second reads.

#include "backends/cuda/kernels/sequences.h"
#include "backends/cuda/registration.h"
#include "ops/args/causal_conv1d.h"
#include "ops/kernel.h"

namespace infini::gpu {
namespace {

struct Convolution {
  GPU_INLINE float& StateAt(Index slot, Index age, Index channel) const {
    return state[slot * state_strides[0] + age * state_strides[1] + channel * state_strides[2]];
  }

  Sequences sequences;
  Strided input;
  Strided weight;
  Strided bias;
  Strided out;
  float* state;
  Index state_strides[3];
  Divisor channels;
  Index taps;
  Index dilation;
  // The inputs that a state holds.
  Index history;
  bool has_silu;
  // `[B, history, C]`, and `[T, C]` if the input is overwritten.
  float* pasts;
  Index past_elements;
  float* inputs;
};

__global__ void __launch_bounds__(kThreads) SetAsideInputs(const Convolution p, Index elements) {
  for (Index i = ThreadIndex(); i < elements; i += ThreadCount()) {
    Index row = i < p.past_elements ? i : i - p.past_elements;
    const Index channel = p.channels.Split(row);
    if (i < p.past_elements) {
      const Index sequence = row / p.history;
      const Index slot = p.sequences.ReadSlot(sequence);
      p.pasts[i] = slot < 0 ? 0 : p.StateAt(slot, row - sequence * p.history, channel);
    } else {
      p.inputs[i - p.past_elements] = p.input.Float(row, channel);
    }
  }
}

__global__ void __launch_bounds__(kThreads) Convolve(const Convolution p) {
  const Index channels = p.channels.value();
  for (Index i = ThreadIndex(); i < p.sequences.tokens * channels; i += ThreadCount()) {
    Index token = i;
    const Index channel = p.channels.Split(token);
    const Index sequence = p.sequences.Of(token);
    const Index earlier = token - Min(p.sequences.Begin(sequence), token);
    const auto input_at = [&](Index lag) {
      if (lag > earlier) {
        return p.pasts[((sequence + 1) * p.history + earlier - lag) * channels + channel];
      }
      return p.inputs != nullptr ? p.inputs[i - lag * channels]
                                 : p.input.Float(token - lag, channel);
    };
    float sum = p.bias.data != nullptr ? p.bias.Float(0, channel) : 0;
    for (Index tap = 0; tap < p.taps; ++tap) {
      sum += p.weight.Float(channel, tap) * input_at(p.history - tap * p.dilation);
    }
    p.out.SetFloat(token, channel, p.has_silu ? sum / (1 + expf(-sum)) : sum);
    const Index slot = p.sequences.WriteSlot(token);
    for (Index age = 0; slot >= 0 && age < p.history; ++age) {
      p.StateAt(slot, age, channel) = input_at(p.history - 1 - age);
    }
  }
}

void CausalConv1d(const ops::CausalConv1dArgs& args, rt::Launch& launch) {
  const Index elements = Count(args.input);
  if (elements == 0) return;
  Convolution p{};
  p.sequences = SequencesOf(args, launch);
  p.input = StridedOf(args.input);
  p.weight = StridedOf(args.weight);
  p.bias = StridedOf(args.bias);
  p.out = StridedOf(args.out);
  p.state = static_cast<float*>(args.state.data());
  for (int axis = 0; axis < 3; ++axis) p.state_strides[axis] = args.state.stride(axis);
  p.channels = Divisor(Extent(args.input, 1));
  p.taps = Extent(args.weight, 1);
  p.dilation = args.dilation;
  p.history = Extent(args.state, 1);
  p.has_silu = args.activation == "silu";
  p.past_elements = p.sequences.count * p.history * Extent(args.input, 1);
  p.pasts = launch.Scratch<float>(p.past_elements);
  if (args.input.data() == args.out.data()) p.inputs = launch.Scratch<float>(elements);
  const Index set_aside = p.past_elements + (p.inputs != nullptr ? elements : 0);
  LaunchKernel(SetAsideInputs, BlocksFor(set_aside), launch, p, set_aside);
  LaunchKernel(Convolve, BlocksFor(elements), launch, p);
}

void AddConvolutionKernel(rt::Backend& backend) {
  backend.kernels.push_back(
      ops::MakeKernel<CausalConv1d, DeclinesSequences<ops::CausalConv1dArgs>>());
}

const Registration kRegistration(AddConvolutionKernel);

}  // namespace
}  // namespace infini::gpu
