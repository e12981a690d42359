#include "engine/record/tape.h"

namespace anygpu {
namespace {

// The tape is planned after this many nodes, or after fewer that keep a GPU busy for a while.
constexpr int64_t kFlushNodes = 1024;
constexpr int64_t kFewestFlushNodes = 192;
constexpr int64_t kFlushWorkPerUnit = int64_t{1} << 29;
constexpr uint64_t kFlushUploadBytes = uint64_t{64} << 20;

}  // namespace

Tape::Tape(Runtime& runtime, Memory& memory, Compiler& compiler, Executor& executor)
    : runtime_(runtime),
      memory_(memory),
      compiler_(compiler),
      executor_(executor),
      fuses_(!runtime.switches().is_off("fusion")),
      caches_(!runtime.switches().is_off("plan_cache")),
      flush_nodes_(runtime.switches().number("flush_nodes", fuses_ ? kFlushNodes : 1)),
      plans_(kPlanCacheCapacity) {}

void Tape::append(Operation operation) {
  const uint64_t number = ++last_number_;
  const ValueList bound = operation.node.values();
  Hasher hasher;
  hasher.add(operation.node, operation.words.size(), operation.values.size());
  for (int value = 0; value < operation.values.size(); ++value) {
    Operation::Used& used = operation.values[value];
    used.allocation.reset();
    if (!bound.contains(value)) {
      used.storage.reset();
      continue;
    }
    used.storage->last_use = number;
    hasher.add(used.storage->bytes);
  }
  operation.note_device_writes();
  for (const View& output : operation.node.outputs) operation.storage(output).last_write = number;
  ++new_nodes_;
  new_work_ += operation.node.work();
  entries_.push_back({std::move(operation), hasher.finish(), number});
}

void Tape::flush_if_due() {
  const bool heavy = new_work_ >= kFlushWorkPerUnit * runtime_.info().compute_units;
  const bool is_due = new_nodes_ >= flush_nodes_ || (heavy && new_nodes_ >= kFewestFlushNodes);
  if (is_due) flush(fuses_ ? Flush::kKeepYoung : Flush::kAll);
  if (executor_.was_refused()) executor_.drain();
}

bool Tape::is_crowded_by_uploads() const { return new_upload_bytes_ >= kFlushUploadBytes; }

void Tape::flush(Flush mode) {
  runtime_.check_healthy();
  if (!entries_.empty()) {
    std::unique_lock turn(planning_, std::try_to_lock);
    if (!turn) runtime_.unlocked([&] { turn.lock(); });
    if (!entries_.empty()) runtime_.on_device([&] { hand_to_executor(mode); });
  }
  new_upload_bytes_ = 0;
  executor_.drain();
  if (is_idle()) memory_.pager().withdraw_promises();
}

void Tape::hand_to_executor(Flush mode) {
  TapeKey key(entries_);
  PlanOptions options{.fuse = fuses_, .hold_back = mode == Flush::kKeepYoung};
  std::shared_ptr<const CachedPlan> found = find_plan(key, options);
  // Each operation on its own was promised room when it was recorded.
  if (fuses_ && !has_room(found->executable, key.storages)) found = find_plan(key, {.fuse = false});

  std::vector<bool> stays(key.entry_count());
  for (const int id : found->held) {
    stays[key.entry_of(id)] = true;
    entries_[key.entry_of(id)].operation.node.held_back = true;
  }
  stays.resize(entries_.size(), true);
  new_nodes_ = std::ssize(entries_) - key.entry_count();
  new_work_ = 0;
  std::erase_if(entries_, [&](const TapeEntry& entry) { return !stays[&entry - entries_.data()]; });
  executor_.enqueue({found, &found->executable}, std::move(key.storages), std::move(key.words));
}

std::shared_ptr<const Tape::CachedPlan> Tape::find_plan(const TapeKey& key, PlanOptions options) {
  const Hash hash = hash_of(key.hash(), options.fuse, options.hold_back);
  if (const auto* known = plans_.find(hash)) return *known;

  options.fuse_horizontally = !runtime_.switches().is_off("horizontal_fusion");
  Graph graph = key.graph(entries_);
  std::vector<Place> places(graph.values.size());
  for (int value = 0; value < places.size(); ++value) places[value].buffer = value;
  Plan planned;
  runtime_.unlocked([&] { planned = plan(std::move(graph), runtime_.info(), options); });
  auto made = std::make_shared<const CachedPlan>(
      CachedPlan{compiler_.compile(planned, places, key.storages), planned.held});
  if (caches_) plans_.add(hash, made, made->executable.weight());
  return made;
}

bool Tape::has_room(const Executable& executable, const SharedStorages& storages) {
  return std::ranges::all_of(executable.launches, [&](const Executable::Launch& launch) {
    return memory_.pager().promise(launch.storages(storages));
  });
}

}  // namespace anygpu
