#include "llm/weights/projection.h"

#include <algorithm>
#include <span>
#include <string>
#include <string_view>
#include <utility>

#include "llm/device/views.h"

namespace infini::llm {
namespace {

[[noreturn]] void RefuseUnlike(const WeightPiece& piece, const std::string& how) {
  const std::optional<StoredArray>& values = piece.stored->values;
  throw Error(Error::Kind::kNotSupported, (values ? values->path + ": " : "") +
                                              "the experts of a layer, or the parts of an " +
                                              "embedding, must agree in their " + how);
}

// The matrices of a stack, at one of their pieces.
std::vector<WeightPiece> Across(const std::vector<std::vector<WeightPiece>>& members,
                                std::size_t index) {
  std::vector<WeightPiece> pieces;
  pieces.reserve(members.size());
  for (const std::vector<WeightPiece>& member : members) pieces.push_back(member.at(index));
  return pieces;
}

// How one piece of each matrix is packed.
struct Packing {
  bool operator==(const Packing&) const = default;

  // Empty for floats.
  std::string stored_format;
  std::vector<ColumnMap> maps;
  std::optional<std::string_view> rounding = std::nullopt;
};

template <typename Map>
std::vector<ColumnMap> MapsOf(const std::vector<WeightPiece>& pieces, std::size_t unit, Map map) {
  std::vector<ColumnMap> maps;
  maps.reserve(pieces.size());
  std::size_t most = 0;
  for (const WeightPiece& piece : pieces) {
    most = std::max(most, maps.emplace_back(map(piece, unit)).picks.size());
  }
  if (std::ranges::any_of(maps, [](const ColumnMap& each) { return !each.sources.empty(); })) {
    for (ColumnMap& each : maps) each.PadTo(most);
  }
  return maps;
}

Packing PackingOf(const std::vector<WeightPiece>& pieces, const Holding& holding) {
  const StoredTensor& stored = *pieces.front().stored;
  const auto format_of = [&](const StoredTensor& each) {
    return holding.is_exact || each.is_transposed ? "" : each.format;
  };
  for (const WeightPiece& piece : pieces) {
    if (format_of(*piece.stored) != format_of(stored)) RefuseUnlike(piece, "format");
  }
  if (format_of(stored).empty()) {
    const std::string_view rounding = pieces.front().rounding;
    if (holding.is_exact || rounding.empty()) return {"", MapsOf(pieces, 1, ColumnMap::OfFloats)};
    return {"", MapsOf(pieces, kGroupSize, ColumnMap::OfFloats), rounding};
  }
  Packing coarse = {stored.format, MapsOf(pieces, stored.block_columns, ColumnMap::OfBlocks)};
  if (stored.fine_format.empty() || coarse.maps.front().sources.empty()) return coarse;
  // Where a rank has only a part of many groups, more scales take less than padding does.
  Packing fine = {stored.fine_format, MapsOf(pieces, kGroupSize, ColumnMap::OfBlocks)};
  const auto bytes = [](const Packing& packing) {
    return ops::PackedShape(1, packing.maps.front().picks.size(), packing.stored_format, kHost)[1];
  };
  return bytes(fine) < bytes(coarse) ? fine : coarse;
}

// Deals out the store's workspace.
class Room {
 public:
  explicit Room(const Tensor& workspace) : next_(static_cast<std::byte*>(workspace.data())) {}

  // With `width` columns for each of the rows of `like`, or for each of `ids`.
  Tensor Take(const Tensor& like, std::size_t width, const std::optional<Tensor>& ids = {}) {
    Tensor::Shape shape = ids ? ids->shape() : like.shape();
    if (ids) shape.push_back(0);
    shape.back() = width;
    Tensor tensor(next_, shape, like.dtype(), like.device());
    next_ += RoundUp(ByteCount(tensor), WeightStore::kAlignment);
    return tensor;
  }

 private:
  std::byte* next_;
};

std::optional<Tensor> NarrowIfAny(const std::optional<Tensor>& tensor, std::size_t axis,
                                  Range range) {
  return tensor ? std::optional(Narrow(*tensor, axis, range.first, range.count)) : std::nullopt;
}

Tensor ColumnsOf(const Tensor& tensor, Range range) {
  return Narrow(tensor, tensor.ndim() - 1, range.first, range.count);
}

}  // namespace

Projection::Projection(WeightStore& store, std::size_t rows, const std::vector<WeightPiece>& pieces,
                       const Holding& holding)
    : store_(store), rows_(rows), columns_(pieces.front().columns.count), segments_(own_segments_) {
  const std::size_t each = pieces.size() / holding.use.count.value_or(1);
  Members members;
  for (std::size_t first = 0; first < pieces.size(); first += each) {
    const auto own = std::span(pieces).subspan(first, each);
    members.emplace_back(own.begin(), own.end());
  }
  PlanAdapters(store, members, holding);
  for (std::vector<WeightPiece>& member : members) member = InShards(member);
  PlanSegments(store, members, holding);
  if (holding.is_table && (segments_.size() > 1 || segments_.front().sources)) {
    RefuseUnlike(pieces.front(), "format, and have their columns in order");
  }
}

Projection::Projection(WeightStore& store, std::size_t rows, const Projection& table,
                       const std::vector<WeightPiece>& pieces)
    : store_(store), rows_(rows), columns_(table.columns_), segments_(table.segments_) {
  PlanAdapters(store, {pieces}, {});
}

void Projection::PlanSegments(WeightStore& store, const Members& members, const Holding& holding) {
  const std::size_t count = members.front().size();
  for (std::size_t first = 0, row = 0; first < count;) {
    Packing packing = PackingOf(Across(members, first), holding);
    std::size_t end = first + 1;
    while (end < count && PackingOf(Across(members, end), holding) == packing) ++end;
    MatrixSource source = {.rounding = packing.rounding,
                           .stored_format = std::move(packing.stored_format),
                           .is_exact = holding.is_exact,
                           .use = holding.use};
    std::vector<std::int32_t> sources;
    for (std::size_t i = 0; i < members.size(); ++i) {
      const auto own = std::span(members[i]).subspan(first, end - first);
      source.pieces.insert(source.pieces.end(), own.begin(), own.end());
      source.columns.push_back(std::move(packing.maps[i].picks));
      sources.insert(sources.end(), packing.maps[i].sources.begin(), packing.maps[i].sources.end());
    }
    Segment& segment = own_segments_.emplace_back(Segment{{row, 0}});
    for (; first < end; ++first) segment.rows.count += members.front()[first].rows.count;
    if (end == count) segment.rows.count = rows_ - row;
    row += segment.rows.count;
    store.Plan(segment.matrix, segment.rows.count, std::move(source));
    if (sources.empty()) continue;
    store.PlanIndices(segment.sources.emplace(), members.size(), std::move(sources));
    NeedRoom(store, segment.matrix.columns, holding.use);
  }
}

void Projection::PlanAdapters(WeightStore& store, const Members& members, const Holding& holding) {
  const std::size_t count = members.front().size();
  for (std::size_t index = 0, row = 0; index < count; row += members.front()[index++].rows.count) {
    const WeightPiece& first = members.front()[index];
    const LowRank* model = first.stored->low_rank.get();
    MatrixSource downs = {.is_exact = true, .use = holding.use};
    MatrixSource ups = downs;
    for (const WeightPiece& piece : Across(members, index)) {
      const LowRank* own = piece.stored->low_rank.get();
      if (own == nullptr && model == nullptr) continue;
      if (own == nullptr || model == nullptr || own->rank != model->rank ||
          own->scale != model->scale) {
        RefuseUnlike(piece, "adapters");
      }
      const Range low = {0, own->rank};
      downs.Add(holding.is_table
                    ? WeightPiece{&own->down, low.count, piece.columns, low}
                    : WeightPiece{&own->down, piece.stored_columns, low, piece.columns});
      ups.Add({&own->up, low.count, piece.rows, low});
    }
    if (model == nullptr) continue;
    const Range rows = {row, index + 1 == count ? rows_ - row : first.rows.count};
    Adapter& adapter = adapters_.emplace_back(Adapter{rows, model->scale});
    store.Plan(adapter.down, holding.is_table ? columns_ : model->rank, std::move(downs));
    store.Plan(adapter.up, rows.count, std::move(ups));
    NeedRoom(store, model->rank + (holding.is_table ? columns_ : rows.count), holding.use);
  }
}

void Projection::NeedRoom(WeightStore& store, std::size_t width, const MatrixUse& use) {
  token_bytes_ = std::max(token_bytes_, use.chosen * width * sizeof(float));
  store.PlanWorkspace(token_bytes_);
}

void Projection::Run(const Tensor& input, const Choices& choices, const std::optional<Tensor>& bias,
                     const Tensor& out) const {
  if (token_bytes_ == 0) return RunPart(input, choices, bias, out);
  const std::size_t step = store_.TokensInWorkspace(token_bytes_);
  for (std::size_t first = 0; first < input.size(0); first += step) {
    const Range some = Clip({first, step}, input.size(0));
    RunPart(Narrow(input, 0, first, some.count),
            {NarrowIfAny(choices.ids, 0, some), NarrowIfAny(choices.weights, 0, some)}, bias,
            Narrow(out, 0, first, some.count));
  }
}

void Projection::RunPart(const Tensor& input, const Choices& choices,
                         const std::optional<Tensor>& bias, const Tensor& out) const {
  const Queue& queue = store_.queue();
  for (const auto& [rows, matrix, sources] : segments_) {
    if (rows.count > rows_) {
      matrix.FirstRows(rows_).Multiply(queue, input, choices, bias, out);
    } else if (!sources && rows.count == rows_) {
      matrix.Multiply(queue, input, choices, bias, out);
    } else {
      const Tensor met =
          sources ? Room(store_.workspace()).Take(input, matrix.columns, choices.ids) : input;
      if (sources) queue.Run<ops::SelectColumns>(input, *sources, choices.ids, met);
      matrix.Multiply(queue, met, choices, NarrowIfAny(bias, choices.ids ? 1 : 0, rows),
                      ColumnsOf(out, rows));
    }
  }
  for (const auto& [rows, scale, down, up] : adapters_) {
    Room room(store_.workspace());
    const Tensor low = room.Take(input, down.rows, choices.ids);
    const Tensor change = room.Take(out, rows.count);
    down.Multiply(queue, input, {choices.ids}, std::nullopt, low);
    up.Multiply(queue, low, choices, std::nullopt, change);
    queue.Run<ops::Add>(ColumnsOf(out, rows), change, scale, ColumnsOf(out, rows));
  }
}

void Projection::Gather(const Tensor& indices, const Tensor& out) const {
  const Queue& queue = store_.queue();
  segments_.front().matrix.Gather(queue, indices, out);
  for (const Adapter& adapter : adapters_) {
    const std::size_t step = store_.TokensInWorkspace(token_bytes_);
    for (std::size_t first = 0; first < out.size(0); first += step) {
      const Tensor some = Narrow(out, 0, first, std::min(step, out.size(0) - first));
      Room room(store_.workspace());
      const Tensor low = room.Take(some, adapter.up.columns);
      const Tensor change = room.Take(some, columns_);
      adapter.up.Gather(queue, Narrow(indices, 0, first, some.size(0)), low);
      adapter.down.Multiply(queue, low, {}, std::nullopt, change);
      queue.Run<ops::Add>(some, change, adapter.scale, some);
    }
  }
}

}  // namespace infini::llm
