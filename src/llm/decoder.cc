#include "llm/decoder.h"

#include <unistd.h>

#include <algorithm>
#include <string>
#include <tuple>
#include <utility>

#include "llm/rank_group.h"

namespace infini::llm {
namespace {

// These bound the memory of activations and of logits, whatever the length of a prompt.
constexpr std::size_t kChunkTokens = 512;
constexpr std::size_t kLogitRows = 64;

[[noreturn]] void Refuse(const std::string& message) {
  throw Error(Error::Kind::kInvalidValue, message);
}

DataType ActivationType(std::optional<DataType> wanted, const StoredTensors& stored,
                        Device device) {
  const rt::Capabilities capabilities = rt::GetCapabilities(device);
  const DataType dtype = wanted.value_or(capabilities.prefers_float32 ? DataType::kFloat32
                                                                      : stored.at("0.query").dtype);
  if (std::ranges::count(capabilities.dtypes, dtype) == 0) {
    throw Error(Error::Kind::kNotSupported, device.ToString() + " has no " +
                                                std::string(rt::StringFromDataType(dtype)) +
                                                "; choose another dtype");
  }
  return dtype;
}

// Geometric, so that copying costs a constant per token.
std::size_t Grown(std::size_t capacity, std::size_t needed, std::size_t smallest_step) {
  if (needed <= capacity) return capacity;
  return needed + std::max(needed / 4, smallest_step);
}

void DownloadRows(const Queue& queue, const Tensor& rows, float* out) {
  const std::size_t width = rows.size(1);
  for (std::size_t row = 0; row < rows.size(0); ++row) {
    queue.Download(out + row * width, Narrow(rows, 0, row, 1).data(), width * sizeof(float));
  }
}

}  // namespace

Decoder::Decoder(Architecture architecture, const StoredTensors& stored, Device device,
                 std::size_t ranks, std::optional<DataType> dtype, const Poll& poll)
    : architecture_(std::move(architecture)),
      dtype_(ActivationType(dtype, stored, device)),
      block_size_(rt::GetCapabilities(device).kv_block_size),
      process_(getpid()) {
  CheckRankCount(architecture_, ranks);
  ranks_ = std::make_unique<RankGroup>(Communicator::ForDevices(device, ranks));
  ranks_->Populate(architecture_, stored, dtype_);
  const std::size_t parts = architecture_.layers;
  for (std::size_t part = 0; part < parts; ++part) {
    poll();
    ranks_->RunApart([&](Rank& rank, bool /*leads*/) { rank.store().Load(parts, part); });
  }
}

Decoder::~Decoder() {
  // A forked process would wait for ever on its parent's threads.
  if (!TryLock()) std::ignore = ranks_.release();
}

void Decoder::CheckTokens(Tokens tokens, std::size_t start) const {
  if (tokens.empty()) Refuse("at least one token is needed, but there are none");
  if (start + tokens.size() > architecture_.context) {
    Refuse(std::to_string(start + tokens.size()) + " tokens do not fit in the model's context of " +
           std::to_string(architecture_.context));
  }
  for (std::size_t i = 0; i < tokens.size(); ++i) {
    if (tokens[i] < 0 || std::cmp_greater_equal(tokens[i], architecture_.vocabulary)) {
      Refuse("token ids must be from 0 to " + std::to_string(architecture_.vocabulary - 1) +
             ", the model's vocabulary, but the one at index " + std::to_string(i) + " is " +
             std::to_string(tokens[i]));
    }
  }
}

std::unique_lock<std::mutex> Decoder::TryLock() {
  if (process_ == getpid()) return std::unique_lock(mutex_);
  // A fork keeps only the calling thread, which is enough for a lone rank that was idle.
  if (ranks_->size() > 1) return {};
  std::unique_lock lock(mutex_, std::try_to_lock);
  if (lock) process_ = getpid();
  return lock;
}

std::unique_lock<std::mutex> Decoder::Lock() {
  std::unique_lock lock = TryLock();
  if (!lock) {
    throw Error(Error::Kind::kRuntime,
                "the model's threads did not survive a fork; load it again in this process");
  }
  return lock;
}

void Decoder::Reserve(std::vector<std::int32_t>& blocks, std::size_t length) {
  constexpr std::size_t kSmallestGrowth = 256;
  const std::size_t count = CeilDivide(length, block_size_);
  const std::size_t cache_blocks = Grown(cache_blocks_, pool_.ExtentAfter(blocks, count),
                                         CeilDivide(kSmallestGrowth, block_size_));
  const std::size_t positions =
      std::min(Grown(positions_, length, kSmallestGrowth), architecture_.context);
  if (cache_blocks != cache_blocks_ || positions != positions_) {
    ranks_->RunApart([&](Rank& rank, bool /*leads*/) { rank.Reserve(cache_blocks, positions); });
    cache_blocks_ = cache_blocks;
    positions_ = positions;
  }
  // Last, so that running out of memory leaves the pool as it was.
  pool_.Extend(blocks, count);
}

std::int64_t Sequence::Sample(Tokens tokens, const Sampling& sampling, const Poll& poll) {
  std::int64_t token = 0;
  Append(tokens, poll, [&](Step step, std::size_t done) {
    step.outputs = done + step.tokens.size() == tokens.size() ? 1 : 0;
    const auto draw = static_cast<std::int64_t>(step.start + step.tokens.size());
    decoder_.ranks_->RunTogether([&](Rank& rank, bool leads) {
      const Tensor hidden = rank.Forward(step);
      if (step.outputs > 0) {
        const Tensor logits = rank.head().Logits(hidden);
        if (leads) {
          token = rank.head().Sample(logits, sampling, draw);
          // Processes may differ in their seeds, and in how their processors round.
          if (decoder_.ranks_->SpansProcesses()) {
            rank.communicator().Broadcast(&token, sizeof(token), rank.queue().stream());
          }
          return;
        }
      }
      rank.queue().Synchronize();
    });
  });
  return token;
}

void Sequence::Logits(Tokens tokens, float* out, const Poll& poll) {
  Append(tokens, poll, [&](Step step, std::size_t done) {
    step.outputs = step.tokens.size();
    decoder_.ranks_->RunTogether([&](Rank& rank, bool leads) {
      const Tensor hidden = rank.Forward(step);
      for (std::size_t first = 0; first < step.outputs; first += kLogitRows) {
        const std::size_t rows = std::min(kLogitRows, step.outputs - first);
        const Tensor logits = rank.head().Logits(Narrow(hidden, 0, first, rows));
        if (leads) DownloadRows(rank.queue(), logits, out + (done + first) * logits.size(1));
        rank.queue().Synchronize();
      }
    });
  });
}

void Sequence::Clear() {
  length_ = 0;
  if (blocks_.empty()) return;
  if (const std::unique_lock lock = decoder_.TryLock()) decoder_.pool_.Release(blocks_);
}

void Sequence::Append(Tokens tokens, const Poll& poll,
                      const std::function<void(Step, std::size_t)>& run) {
  decoder_.CheckTokens(tokens, length_);
  const std::size_t end = length_ + tokens.size();
  for (std::size_t done = 0; done < tokens.size(); done += kChunkTokens) {
    if (done > 0) poll();
    const std::unique_lock lock = decoder_.Lock();
    decoder_.Reserve(blocks_, end);
    const Tokens chunk = tokens.subspan(done, std::min(kChunkTokens, tokens.size() - done));
    run({.tokens = chunk, .start = length_, .blocks = blocks_}, done);
    length_ += chunk.size();
  }
}

}  // namespace infini::llm
