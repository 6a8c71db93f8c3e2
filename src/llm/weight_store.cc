#include "llm/weight_store.h"

#include <algorithm>
#include <cerrno>
#include <fstream>
#include <span>
#include <system_error>
#include <utility>

#include "llm/memory.h"

namespace infini::llm {
namespace {

constexpr std::size_t kAlignment = 512;
// Small enough to stay in the cache between the read and the copy.
constexpr std::size_t kStagingSize = std::size_t{1} << 20;

std::size_t AlignedSize(const Tensor& tensor) { return RoundUp(ByteCount(tensor), kAlignment); }

class Reader {
 public:
  explicit Reader(const Queue& queue) : queue_(queue) {}

  // Returns where the piece ends.
  std::byte* Read(const WeightStore::Piece& piece, DataType dtype, std::byte* to) {
    const StoredTensor& stored = piece.stored;
    const std::size_t row_size = stored.columns * rt::ElementSize(stored.dtype);
    const std::size_t batch = CeilDivide(kStagingSize, row_size);
    std::ifstream file(stored.path, std::ios::binary);
    file.seekg(static_cast<std::streamoff>(stored.offset + piece.rows.first * row_size));
    for (std::size_t done = 0; done < piece.rows.count; done += batch) {
      const std::size_t rows = std::min(batch, piece.rows.count - done);
      Tensor staged = as_stored_.Hold({rows, stored.columns}, stored.dtype, kHost);
      if (!file.read(static_cast<char*>(staged.data()),
                     static_cast<std::streamsize>(ByteCount(staged)))) {
        const std::string cause =
            file.eof() ? "it ends too early" : std::generic_category().message(errno);
        throw Error(Error::Kind::kRuntime, "cannot read " + stored.path + ": " + cause);
      }
      if (piece.columns.count != stored.columns || dtype != stored.dtype) {
        const Tensor wanted = Narrow(staged, 1, piece.columns.first, piece.columns.count);
        staged = converted_.Hold(wanted.shape(), dtype, kHost);
        ops::Cast::Call(wanted, staged);
      }
      queue_.Upload(to, staged.data(), ByteCount(staged));
      queue_.Synchronize();
      to += ByteCount(staged);
    }
    return to;
  }

 private:
  const Queue& queue_;
  Buffer as_stored_{Buffer::Place::kPinned};
  Buffer converted_{Buffer::Place::kPinned};
};

}  // namespace

void WeightStore::Plan(Tensor& tensor, const Tensor::Shape& shape, std::vector<Piece> pieces) {
  // Only f32 activations can meet weights of another type.
  const DataType stored = pieces.front().stored.dtype;
  const bool as_stored =
      activations_ == DataType::kFloat32 &&
      std::ranges::all_of(pieces, [&](const Piece& piece) { return piece.stored.dtype == stored; });
  tensor = Tensor(nullptr, shape, as_stored ? stored : activations_, queue_.device());
  entries_.push_back({&tensor, std::move(pieces)});
}

std::size_t WeightStore::size() const {
  std::size_t size = 0;
  for (const Entry& entry : entries_) size += AlignedSize(*entry.tensor);
  return size;
}

void WeightStore::Allocate() {
  try {
    memory_.Reserve(size());
  } catch (const Error& error) {
    if (error.kind() != Error::Kind::kOutOfMemory || queue_.device().type() == kHost.type()) throw;
    throw DeviceMemoryShortage(size());
  }
  std::byte* next = memory_.data();
  for (const Entry& entry : entries_) {
    Tensor& tensor = *entry.tensor;
    tensor = Tensor(next, tensor.shape(), tensor.dtype(), tensor.device());
    next += AlignedSize(tensor);
  }
}

void WeightStore::Load(std::size_t parts, std::size_t part) const {
  const Range range = Split(entries_.size(), parts, part);
  Reader reader(queue_);
  for (const Entry& entry : std::span(entries_).subspan(range.first, range.count)) {
    auto* next = static_cast<std::byte*>(entry.tensor->data());
    const std::byte* end = next + ByteCount(*entry.tensor);
    for (const Piece& piece : entry.pieces) next = reader.Read(piece, entry.tensor->dtype(), next);
    if (next != end) queue_.Zero(next, end - next);
  }
  queue_.Synchronize();
}

}  // namespace infini::llm
