#include "llm/runner/rank.h"

#include <algorithm>
#include <chrono>
#include <utility>

#include "llm/device/views.h"
#include "llm/layers/stages.h"

namespace infini::llm {
namespace {

std::size_t TotalBytes(std::span<const Tensor> tensors) {
  std::size_t size = 0;
  for (const Tensor& tensor : tensors) size += ByteCount(tensor);
  return size;
}

}  // namespace

Rank::Rank(const StackSpec& spec, const StoredTensors& stored, const Formats& formats,
           const Seat& seat)
    : formats_(formats),
      seat_(seat),
      queue_(communicator().device()),
      store_(queue_, formats, stored),
      stack_(queue_, communicator(), formats_, store_, spec,
             CutIntoStages(spec, seat.layout.pp)[seat.number / seat.layout.tp]),
      uploader_(queue_, stack_, spec),
      head_(queue_, communicator(), stack_.constants(), spec) {}

void Rank::AllocateWeights() {
  store_.Allocate();
  if (stack_.is_last()) head_.set_weight(stack_.HeadWeight());
}

void Rank::ReserveRoom(const StepRoom& room) {
  uploader_.Reserve(room);
  if (stack_.is_last()) head_.Reserve(room.logit_rows, formats_.activations);
  stack_.ReserveActivations(room.tokens);
}

void Rank::Run(const Step& step, const Pass& pass, bool writes_logits) {
  stack_.state().QueueCopies(step.copies);
  stack_.side().QueueCopies(step.side_copies);
  const StepInputs inputs = uploader_.Stage(step, pass.shape);
  uploader_.Upload();
  const Letter activations = stack_.is_first() ? Letter() : TakeOver(inputs.tokens);
  const auto start = std::chrono::steady_clock::now();
  // Processes may differ in their seeds, and in how their processors round.
  const bool draws = sampler_.Start(step.outputs) && seat_.number == seat_.layout.drawer();
  QueueStage(step, inputs, pass, writes_logits, draws);
  if (!stack_.is_last()) return HandOver(inputs.tokens);
  if (draws) sampler_.QueueDownload();
  queue_.Synchronize();
  sampler_.set_seconds(
      std::chrono::duration<double>(std::chrono::steady_clock::now() - start).count());
}

void Rank::QueueStage(const Step& step, const StepInputs& inputs, const Pass& pass,
                      bool writes_logits, bool draws) {
  if (pass.replays) graphs_.Replay(pass.shape);
  const Tensor hidden = pass.replays ? Tensor() : stack_.Run(inputs);
  for (std::size_t first = 0; stack_.is_last() && first < inputs.outputs; first += pass.rows) {
    const std::size_t count = std::min(pass.rows, inputs.outputs - first);
    if (!pass.replays) head_.Compute(Narrow(hidden, 0, first, count));
    const Tensor logits = Narrow(head_.Logits(count, formats_.activations), 0, 0,
                                 std::min(count, step.outputs.size() - first));
    if (writes_logits) DownloadRows(logits, std::span(step.outputs).subspan(first));
    if (draws) sampler_.QueueDraws(logits, first);
  }
}

void Rank::DownloadRows(const Tensor& logits, std::span<const Output> outputs) const {
  bool is_idle = false;
  for (std::size_t row = 0; row < logits.size(0); ++row) {
    if (outputs[row].logits == nullptr) continue;
    // A copy to pageable memory may hold up other threads' launches while it waits.
    if (!std::exchange(is_idle, true)) queue_.Synchronize();
    queue_.Download(outputs[row].logits, Narrow(logits, 0, row, 1).data(),
                    logits.size(1) * sizeof(float));
  }
}

Letter Rank::TakeOver(std::size_t tokens) const {
  const std::size_t sender = seat_.number - seat_.layout.tp;
  Letter letter = seat_.mailbox->Take(static_cast<int>(sender));
  const std::vector<Tensor> tensors = stack_.Handover(tokens);
  RequireSize(letter, TotalBytes(tensors), sender);
  const std::byte* next = letter.data();
  for (const Tensor& tensor : tensors) {
    queue_.Upload(tensor.data(), std::exchange(next, next + ByteCount(tensor)), ByteCount(tensor));
  }
  return letter;
}

void Rank::HandOver(std::size_t tokens) const {
  const std::vector<Tensor> tensors = stack_.Handover(tokens);
  Letter letter(TotalBytes(tensors));
  queue_.Synchronize();
  std::byte* next = letter.data();
  for (const Tensor& tensor : tensors) {
    queue_.Download(std::exchange(next, next + ByteCount(tensor)), tensor.data(),
                    ByteCount(tensor));
  }
  queue_.Synchronize();
  seat_.mailbox->Post(static_cast<int>(seat_.number + seat_.layout.tp), std::move(letter));
}

bool Rank::Capture(const Step& step, StepShape shape) {
  const StepInputs inputs = uploader_.Stage(step, shape);
  return graphs_.Capture(shape, [&] {
    const Tensor hidden = stack_.Run(inputs);
    if (stack_.is_last()) head_.Compute(hidden);
  });
}

}  // namespace infini::llm
