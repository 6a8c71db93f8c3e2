#include "llm/runner/sampler.h"

#include <algorithm>
#include <array>
#include <cstdint>
#include <cstring>
#include <optional>
#include <type_traits>
#include <vector>

#include "llm/device/views.h"

namespace infini::llm {
namespace {

enum Array : std::uint8_t { kTokens, kLogprobs, kTopTokens, kTopLogprobs, kEnd };

// For the step's time, and so that the arrays start aligned.
constexpr std::size_t kHeader = 64;

bool Penalises(const Sampling& sampling) {
  return sampling.repetition_penalty != 1 || sampling.presence_penalty != 0 ||
         sampling.frequency_penalty != 0;
}

template <typename T>
Tensor OnHost(const T* data, const Tensor::Shape& shape, const Tensor::Strides& strides) {
  constexpr DataType kWhole = sizeof(T) == 4 ? DataType::kInt32 : DataType::kInt64;
  return {const_cast<T*>(data), shape, std::is_integral_v<T> ? kWhole : DataType::kFloat64, kHost,
          strides};
}

// Some outputs' settings, as the operator takes them. Matrices are padded with -1.
struct Settings {
  Settings(std::span<const Output> outputs, std::size_t vocabulary);

  template <typename T>
  Tensor Column(T Sampling::* member) const {
    return OnHost(&(samplings.front().*member), {rows}, {sizeof(Sampling) / sizeof(T)});
  }

  template <typename T>
  Tensor Matrix(const std::vector<T>& values) const {
    const std::size_t width = values.size() / rows;
    return OnHost(values.data(), {rows, width}, {static_cast<Tensor::Index>(width), 1});
  }

  std::size_t rows;
  std::vector<Sampling> samplings;
  std::vector<std::int64_t> positions;
  std::vector<std::int64_t> prompt_lengths;
  std::vector<Token> history;
  std::vector<Token> bias_tokens;
  std::vector<double> bias;
  std::vector<std::int32_t> masks;
};

Settings::Settings(std::span<const Output> outputs, std::size_t vocabulary) : rows(outputs.size()) {
  std::size_t longest = 0;
  std::size_t biases = 0;
  std::size_t words = 0;
  for (const Output& output : outputs) {
    samplings.push_back(output.sampling.value_or(Sampling()));
    positions.push_back(std::ssize(output.text));
    prompt_lengths.push_back(static_cast<std::int64_t>(output.prompt_length));
    if (Penalises(samplings.back())) longest = std::max(longest, output.text.size());
    if (output.forced != kNoToken) words = CeilDivide(vocabulary, 32);
    if (output.steering == nullptr) continue;
    biases = std::max(biases, output.steering->bias.size());
    words = std::max(words, output.steering->mask.size());
  }
  history.resize(rows * longest, kNoToken);
  bias_tokens.resize(rows * biases, kNoToken);
  bias.resize(rows * biases);
  masks.resize(rows * words, -1);
  for (std::size_t row = 0; row < rows; ++row) {
    const Output& output = outputs[row];
    std::int32_t* mask = masks.data() + row * words;
    if (Penalises(samplings[row])) std::ranges::copy(output.text, &history[row * longest]);
    if (output.forced != kNoToken) {
      std::fill_n(mask, words, 0);
      mask[output.forced / 32] = static_cast<std::int32_t>(1U << (output.forced % 32));
    }
    if (output.steering == nullptr) continue;
    std::ranges::copy(output.steering->mask, mask);
    for (std::size_t i = row * biases; const auto& [token, value] : output.steering->bias) {
      bias_tokens[i] = token;
      bias[i++] = value;
    }
  }
}

}  // namespace

DrawnLayout::DrawnLayout(std::span<const Output> outputs) {
  for (const Output& output : outputs) {
    if (output.sampling) rows = outputs.size();
    scores = scores || output.logprobs;
    top = std::max(top, output.logprobs.value_or(0));
  }
}

std::size_t DrawnLayout::Offset(std::size_t array) const {
  const std::size_t both = scores ? 2 : 1;
  const std::array<std::size_t, kEnd + 1> before = {0, 1, both, both + top, both + 2 * top};
  return kHeader + 4 * rows * before[array];
}

std::size_t DrawnLayout::size() const { return Offset(kEnd); }

Drawn DrawnLayout::Read(const std::byte* bytes) const {
  const auto read = [&]<typename T>(Array array, T /*element*/) {
    return std::span(reinterpret_cast<const T*>(bytes + Offset(array)),
                     (Offset(array + 1) - Offset(array)) / sizeof(T));
  };
  Drawn drawn = {read(kTokens, Token{}), read(kLogprobs, 0.0F), read(kTopTokens, Token{}),
                 read(kTopLogprobs, 0.0F)};
  std::memcpy(&drawn.seconds, bytes, sizeof(drawn.seconds));
  return drawn;
}

Sampler::Sampler(const Queue& queue) : queue_(queue) {
  constexpr std::size_t kSize = kHeader + kMostStepTokens * 2 * (1 + kMostTopLogprobs) * 4;
  on_device_.Reserve(kSize);
  on_host_.Reserve(kSize);
}

bool Sampler::Start(std::span<const Output> outputs) {
  outputs_ = outputs;
  layout_ = DrawnLayout(outputs);
  return layout_.rows > 0;
}

void Sampler::QueueDraws(const Tensor& logits, std::size_t first) const {
  const std::size_t rows = logits.size(0);
  const auto result = [&](Array array, DataType dtype) -> std::optional<Tensor> {
    const std::size_t offset = layout_.Offset(array);
    if (offset == layout_.Offset(array + 1)) return std::nullopt;
    const bool is_top = array >= kTopTokens;
    return Tensor(on_device_.data() + offset + 4 * first * (is_top ? layout_.top : 1),
                  is_top ? Tensor::Shape{rows, layout_.top} : Tensor::Shape{rows}, dtype,
                  queue_.device());
  };
  const Settings s(outputs_.subspan(first, rows), logits.size(1));
  queue_.Run<ops::Sample>(
      logits, result(kTokens, DataType::kInt32).value_or(Tensor()),
      s.Column(&Sampling::temperature), s.Column(&Sampling::top_k), s.Column(&Sampling::top_p),
      s.Column(&Sampling::min_p), s.Column(&Sampling::seed),
      OnHost(s.positions.data(), {rows}, {1}), s.Matrix(s.history),
      OnHost(s.prompt_lengths.data(), {rows}, {1}), s.Column(&Sampling::repetition_penalty),
      s.Column(&Sampling::presence_penalty), s.Column(&Sampling::frequency_penalty),
      s.Matrix(s.bias_tokens), s.Matrix(s.bias),
      s.masks.empty() ? std::nullopt : std::optional(s.Matrix(s.masks)),
      result(kLogprobs, DataType::kFloat32), result(kTopTokens, DataType::kInt32),
      result(kTopLogprobs, DataType::kFloat32));
}

void Sampler::QueueDownload() const {
  queue_.Download(on_host_.data() + kHeader, on_device_.data() + kHeader, layout_.size() - kHeader);
}

void Sampler::set_seconds(double seconds) {
  std::memcpy(on_host_.data(), &seconds, sizeof(seconds));
}

}  // namespace infini::llm
