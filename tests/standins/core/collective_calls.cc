#include <algorithm>

#include "standin/collectives.h"

namespace standin::ccl {
namespace {

using Parts = std::vector<std::optional<Part>>;

std::string Input(const Part& part) {
  if (part.send_size == 0) return {};
  return {AccessAs<char>(part.send, part.send_size, part.device), part.send_size};
}

void Deliver(const Part& part, const std::vector<std::string>& inputs, std::size_t rank) {
  if (part.recv_size == 0) return;
  ResultFor(part.operation, inputs, rank)
      .copy(AccessAs<char>(part.recv, part.recv_size, part.device), part.recv_size);
}

void Compute(const Parts& parties) {
  std::vector<Part> parts;
  for (const std::optional<Part>& part : parties) {
    if (!part) return;
    parts.push_back(*part);
  }
  std::vector<std::string> inputs;
  for (const Part& part : parts) {
    if (part.operation != parts.front().operation) throw std::logic_error("the ranks disagree");
    inputs.push_back(Input(part));
  }
  for (std::size_t rank = 0; rank < parts.size(); ++rank) Deliver(parts[rank], inputs, rank);
}

std::uint32_t Parties(const Group& group, Channel channel) {
  return channel == kCollectives ? group.size : 2;
}

// Joins the next meeting on the part's channel.
void Meet(const CommPtr& comm, const StreamPtr& stream, const Part& part) {
  const Lock lock(TheLibrary().mutex);
  if (comm->destroyed) throw std::logic_error("the communicator was destroyed");
  Group& group = *comm->group;
  const std::pair key(part.channel, comm->calls[part.channel]++);
  if (!group.files.empty()) {
    if (part.channel != kCollectives) throw std::logic_error("no messages between processes");
    const Work work = [comm, part, turn = std::to_string(key.second)] {
      Deliver(part, Exchange(*comm, turn, Input(part)), comm->rank);
    };
    return Enqueue(stream, kVendor.on_device(work));
  }
  const std::size_t parties = Parties(group, part.channel);
  Gathering& gathering = group.gatherings[key];
  if (gathering.joined++ == 0) {
    gathering.parts = std::make_shared<Parts>(parties);
    gathering.meeting =
        NewMeeting(static_cast<int>(parties),
                   kVendor.on_device([parts = gathering.parts] { Compute(*parts); }));
  }
  (*gathering.parts)[part.channel == kCollectives ? comm->rank : part.send_size == 0] = part;
  Join(stream, gathering.meeting);
  Enqueue(stream, [comm] {
    const Lock again(TheLibrary().mutex);
    if (comm->destroyed) Count("calls run after their communicator was destroyed");
  });
  if (gathering.joined == parties) group.gatherings.erase(key);
}

}  // namespace

bool Part::BuffersAreApart() const {
  const auto from = reinterpret_cast<std::uintptr_t>(send);
  const auto to = reinterpret_cast<std::uintptr_t>(recv);
  return send_size == 0 || recv_size == 0 || from + send_size <= to || to + recv_size <= from;
}

bool Part::IsInPlace(std::uint32_t rank) const {
  const auto block_of = [&](const void* buffer, bool has_blocks) {
    return reinterpret_cast<std::uintptr_t>(buffer) + (has_blocks ? rank * operation.block() : 0);
  };
  return block_of(send, operation.scatters()) == block_of(recv, operation.gathers());
}

Use::Use(const void* handle) {
  const Lock lock(TheLibrary().mutex);
  comm_ = FindComm(handle);
  if (comm_->in_call) throw std::logic_error("two threads use one communicator at once");
  comm_->in_call = true;
}

Use::~Use() {
  const Lock lock(TheLibrary().mutex);
  comm_->in_call = comm_->stuck = false;
}

void Use::CheckBuffers(const Part& part) const {
  const auto check = [&](const void* buffer, std::size_t size) {
    if (size == 0) return;
    Require(buffer != nullptr, kVendor.null, "a buffer is null");
    const auto address = reinterpret_cast<std::uintptr_t>(buffer);
    const std::optional<Allocation> found = Find(buffer);
    Require(found && found->space == Space::kDevice && found->device == comm_->device &&
                address + size <= found->base + found->size,
            kVendor.invalid, "a buffer is not within the device's memory");
    Require(address % SizeOf(part.operation.type) == 0, kVendor.invalid, "a buffer is misaligned");
  };
  check(part.send, part.send_size);
  check(part.recv, part.recv_size);
}

Part Use::Collective(const Operation& operation, const void* send, void* recv, bool sends,
                     bool receives) const {
  const std::size_t ranks = comm_->group->size;
  Require(operation.root < ranks, kVendor.invalid, "root is out of range");
  const Part part{operation,
                  send,
                  recv,
                  sends ? operation.block() * (operation.scatters() ? ranks : 1) : 0,
                  receives ? operation.block() * (operation.gathers() ? ranks : 1) : 0,
                  comm_->device};
  CheckBuffers(part);
  return part;
}

Part Use::Message(bool sends, const void* buffer, std::uint64_t count, Type type,
                  std::uint32_t peer) const {
  Require(peer < comm_->group->size && peer != comm_->rank && count > 0, kVendor.invalid,
          "a message needs another rank, and data");
  Part part{{Kind::kMessage, count, type}, buffer, const_cast<void*>(buffer), 0, 0, comm_->device};
  (sends ? part.send_size : part.recv_size) = part.operation.block();
  part.channel = sends ? Channel(comm_->rank, peer) : Channel(peer, comm_->rank);
  CheckBuffers(part);
  return part;
}

void Use::Offer(std::span<const Part> parts) const {
  const Lock lock(TheLibrary().mutex);
  for (const Part& part : parts) {
    if (comm_->calls.try_emplace(part.channel).second) ++comm_->group->linked[part.channel];
  }
}

void Use::Link(std::span<const Part> parts) const {
  Group& group = *comm_->group;
  if (!group.files.empty()) return;
  Offer(parts);
  Lock lock(TheLibrary().mutex);
  comm_->stuck = true;
  for (const Part& part : parts) {
    AwaitPeers(lock, [&] {
      return comm_->destroyed || group.linked[part.channel] == Parties(group, part.channel);
    });
  }
  comm_->stuck = false;
  Require(!comm_->destroyed, kVendor.released, "the communicator was released during the call");
}

// Each message has a stream of its own, which the caller's waits for.
void Queue(const CommPtr& comm, const StreamPtr& stream, std::span<const Part> parts) {
  const Mark start = EndOf(stream);
  for (const Part& part : parts) {
    if (part.channel == kCollectives) {
      Meet(comm, stream, part);
      continue;
    }
    const StreamPtr lane = NewStream(comm->device);
    EnqueueWait(lane, start);
    Meet(comm, lane, part);
    Enqueue(stream, [end = EndOf(lane)] {
      if (const auto failure = Reach(end)) throw std::runtime_error(*failure);
    });
  }
}

void AbandonCalls(const Comm& comm) {
  std::erase_if(comm.group->gatherings, [&](const auto& entry) {
    const Gathering& gathering = entry.second;
    const auto is_own = [&](const auto& part) { return part && part->device == comm.device; };
    if (std::ranges::none_of(*gathering.parts, is_own)) return false;
    for (std::size_t party = gathering.joined; party < gathering.parts->size(); ++party) {
      Join(NewStream(comm.device), gathering.meeting);
    }
    return true;
  });
}

}  // namespace standin::ccl
