#include "kernels/column_sums.h"

#include "ir/builder.h"
#include "kernels/map.h"

namespace anygpu {
namespace {

// More shared memory would leave a compute unit fewer workgroups, so reducers take turns instead.
constexpr int kMostScratchElements = 3072;
// Neighbouring threads of a column map cover a cache line of float32.
constexpr int kColumnsPerGroup = 32;

// Longer pieces spread the cost of combining a workgroup's threads, while they still fill a GPU.
int64_t rows_per_piece(int64_t rows, int64_t columns) {
  constexpr int64_t kLeastRows = 32, kMostRounds = 4, kGroupsToFill = 512;
  const int64_t groups = ceil_div(rows, kLeastRows) * ceil_div(columns, kColumnsPerGroup);
  return kLeastRows * std::clamp<int64_t>(groups / kGroupsToFill, 1, kMostRounds);
}

const ir::ArrayInfo& info_of(ir::Array array) { return ir::Builder::current().info(array); }

}  // namespace

Values ColumnSums::identity(int reducer) const {
  Values state = reducers_[reducer]->identity(*reducers_[reducer]);
  for (Value& part : state) part = splat(ir::constant(DType::kFloat32, part), lanes_);
  return state;
}

Values ColumnSums::total(int reducer) const {
  Values state;
  for (const ir::Variable& part : totals_[reducer]) state.push_back(part.get());
  return state;
}

void ColumnSums::begin(int lanes) {
  lanes_ = lanes;
  totals_.resize(reducers_.size());
  for (int reducer = 0; reducer < reducers_.size(); ++reducer) {
    for (const Value part : identity(reducer)) totals_[reducer].emplace_back(part);
  }
}

void ColumnSums::add(int reducer, const Values& state) const {
  const Values combined = reducers_[reducer]->combine(total(reducer), state);
  for (int part = 0; part < combined.size(); ++part) totals_[reducer][part].set(combined[part]);
}

void ColumnSums::add(const std::vector<Values>& states) const {
  for (int reducer = 0; reducer < reducers_.size(); ++reducer) add(reducer, states[reducer]);
}

// The lower half of the threads hands its states to the upper half, until one row of them is left.
void ColumnSums::combine_threads(const Workgroup& group, ir::Array scratch, int first,
                                 int end) const {
  const DType element = info_of(scratch).element;
  const auto slot = [&](int part, Value thread) {
    return ramp((thread + part * (group.down / 2) * group.across) * lanes_, lanes_);
  };
  for (int left = group.down; left > 1; left -= left / 2) {
    const int pairs = left / 2 * group.across;
    const Value giver = ir::local_id() - (left * group.across - pairs);
    if (first > 0 || left < group.down) ir::barrier();
    ir::when(in_range(giver, pairs), [&] {
      for (int reducer = first, part = 0; reducer < end; ++reducer) {
        for (const Value x : total(reducer))
          scratch.store(slot(part++, giver), bitcast(x, element));
      }
    });
    ir::barrier();
    ir::when(ir::local_id() < pairs, [&] {
      for (int reducer = first, part = 0; reducer < end; ++reducer) {
        Values state(reducers_[reducer]->types.size());
        for (Value& x : state)
          x = bitcast(scratch.load(slot(part++, ir::local_id())), DType::kFloat32);
        add(reducer, state);
      }
    });
  }
}

void ColumnSums::combine_threads(const Workgroup& group) const {
  const auto elements = [&](int reducer) {
    return reducers_[reducer]->types.size() * (group.down / 2) * group.across * lanes_;
  };
  const int count = static_cast<int>(reducers_.size());
  int largest = 0, all = 0;
  for (int reducer = 0; reducer < count; ++reducer) {
    largest = std::max(largest, elements(reducer));
    all += elements(reducer);
  }
  const int wanted = std::max(largest, std::min(all, kMostScratchElements));
  const ir::Array scratch = group.scratch && info_of(*group.scratch).binding_or_length >= largest
                                ? *group.scratch
                                : ir::Array::shared(DType::kFloat32, wanted);
  for (int first = 0, end = 0; first < count; first = end) {
    int room = info_of(scratch).binding_or_length;
    while (end < count && elements(end) <= room) room -= elements(end++);
    combine_threads(group, scratch, first, end);
  }
}

void ColumnSums::finish(const Workgroup& group) {
  if (group.down > 1) combine_threads(group);
  const auto store = [&](Value piece, Values (ColumnSums::*state)(int) const) {
    std::vector<Values> states(reducers_.size());
    for (int reducer = 0; reducer < states.size(); ++reducer)
      states[reducer] = (this->*state)(reducer);
    store_({{piece, ramp(group.column, lanes_)}, {result_.count, result_.columns}}, states);
  };
  ir::when(ir::local_id() < group.across && group.column < ir::size(result_.columns), [&] {
    store(group.piece, &ColumnSums::total);
    if (group.pieces == result_.count) return;
    // The planner has made room for more pieces than this kernel has.
    const Value step = ir::size(group.pieces);
    ir::loop(group.piece + step, ir::size(result_.count), step,
             [&](Value spare) { store(spare, &ColumnSums::identity); });
  });
  is_finished_ = true;
}

ColumnPieces column_map_pieces(int64_t rows, int64_t columns) {
  return {.count = ceil_div(rows, rows_per_piece(rows, columns)), .columns = columns};
}

Grid emit_column_map(Ports& ports, int64_t rows, int64_t columns, int lanes,
                     FunctionRef<void(const ir::Index&)> body) {
  if (!ports.sums) return emit_map(ports.device, rows * columns, lanes, body);
  const int threads = plain_group_size(ports.device);
  const int across = std::min(kColumnsPerGroup / lanes, threads), down = threads / across;
  const int64_t pieces = column_map_pieces(rows, columns).count;
  const int64_t groups_across = ceil_div(columns, int64_t{across} * lanes);
  const ir::Division group = ir::divide(ir::group_id(), groups_across);
  const ir::Division thread = ir::divide_by_constant(ir::local_id(), across);
  const Value column = (group.remainder * across + thread.remainder) * lanes;
  const Value length = ir::size(rows_per_piece(rows, columns)), first = group.quotient * length;

  ports.sums->begin(lanes);
  ir::when(column < ir::size(columns), [&] {
    ir::loop(first + thread.quotient, min(first + length, ir::size(rows)), down, [&](Value row) {
      body({{row, ramp(column, lanes)}, {rows, columns}});
    });
  });
  ports.sums->finish({.down = down,
                      .across = across,
                      .piece = group.quotient,
                      .pieces = pieces,
                      .column = column});
  return {pieces * groups_across, threads};
}

}  // namespace anygpu
