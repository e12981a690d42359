#include "engine/capture/derived_weights.h"

#include "device/refusal.h"
#include "engine/core.h"

namespace anygpu {
namespace {

// A program whose weights change in ever new patterns stays with the last split.
constexpr int kMostPrograms = 4;
// A weight that changes in two runs in a row is being trained. Loss scaling may skip a few updates.
constexpr int kRunsAfterTraining = 8;
// Larger buffers would be hard to find in a pool that other work has used.
constexpr uint64_t kMostBufferBytes = uint64_t{64} << 20;

// Gives places to the values that lack one, which are the kept ones. Returns their buffers' bytes.
std::vector<uint64_t> place_kept(const std::vector<ValueInfo>& values, int first_buffer,
                                 const DeviceInfo& device, std::vector<Place>& places) {
  const uint64_t most_bytes = std::min(kMostBufferBytes, device.max_allocation_bytes);
  std::vector<uint64_t> buffers;
  while (places.size() < values.size()) {
    const uint64_t bytes = align_region(values[places.size()].bytes);
    if (buffers.empty() || buffers.back() + bytes > most_bytes) buffers.push_back(0);
    places.push_back({first_buffer + static_cast<int>(buffers.size()) - 1, buffers.back()});
    buffers.back() += bytes;
  }
  return buffers;
}

}  // namespace

bool DerivedWeights::Watch::has_settled(const Stamp& now) {
  const Stamp before = std::exchange(last_, now);
  if (before == Stamp()) return false;
  const bool has_changed = before != now;
  const bool changed_before = std::exchange(has_just_changed_, has_changed);
  if (has_changed && (changed_before || runs_to_wait_ > 0)) runs_to_wait_ = kRunsAfterTraining;
  if (!has_changed && runs_to_wait_ > 0) --runs_to_wait_;
  return !has_changed && runs_to_wait_ == 0;
}

std::unique_ptr<DerivedWeights> DerivedWeights::create(Core& core, SplittableGraph graph,
                                                       const std::vector<int>& weights,
                                                       std::vector<Place> places,
                                                       int buffer_count) {
  auto made = std::make_unique<DerivedWeights>();
  made->weights_ = sources_of_split(graph, weights, core.memory().derived().capacity());
  if (made->weights_.empty()) return nullptr;
  made->graph_ = std::move(graph);
  made->places_ = std::move(places);
  made->buffer_count_ = buffer_count;
  made->watches_.resize(made->weights_.size());
  return made;
}

std::shared_ptr<const SplitProgram> DerivedWeights::choose(Core& core,
                                                           const SharedStorages& inputs) {
  std::vector<int> unchanged;
  std::vector<bool> is_unchanged(inputs.size());
  for (int i = 0; i < weights_.size(); ++i) {
    const int buffer = places_[weights_[i]].buffer;
    if (!watches_[i].has_settled(inputs[buffer]->stamp())) continue;
    unchanged.push_back(weights_[i]);
    is_unchanged[buffer] = true;
  }
  const bool is_new = !unchanged.empty() && unchanged != planned_for_ && unchanged != declined_;
  if (is_new && programs_made_ < kMostPrograms) plan_for(core, unchanged, inputs);
  if (!program_) return nullptr;
  if (std::ranges::all_of(program_->sources, [&](int buffer) { return is_unchanged[buffer]; }))
    return program_;
  core.memory().derived().erase(program_->key);
  return nullptr;
}

void DerivedWeights::plan_for(Core& core, const std::vector<int>& unchanged,
                              const SharedStorages& inputs) {
  // Other threads leave these weights alone in the meantime.
  std::vector<int> declined_before = std::exchange(declined_, unchanged);
  std::shared_ptr<const SplitProgram> made;
  try {
    core.runtime().unlocked([&] { made = split(core, unchanged, inputs); });
  } catch (const Interrupted&) {
    throw;
  } catch (const Refusal& refusal) {
    ++programs_made_;
    log_message(LogLevel::kDebug, "not keeping derived weights: {}", refusal.what());
  }
  if (!made) return;
  if (program_) core.memory().derived().erase(program_->key);
  program_ = std::move(made);
  planned_for_ = unchanged;
  declined_ = std::move(declined_before);
  ++programs_made_;
}

std::shared_ptr<const SplitProgram> DerivedWeights::split(Core& core,
                                                          const std::vector<int>& unchanged,
                                                          const SharedStorages& inputs) const {
  std::optional<GraphSplit> parts =
      split_graph(graph_, unchanged, core.memory().derived().capacity());
  if (!parts) return nullptr;
  auto program = std::make_shared<SplitProgram>();
  for (const int value : parts->sources) program->sources.push_back(places_[value].buffer);
  std::vector<Place> places = places_;
  program->kept_buffers =
      place_kept(parts->rest.values, buffer_count_, core.runtime().info(), places);
  const auto schedule = [&](Graph graph) {
    return compile_schedule(core, plan_capture(core, std::move(graph)), places,
                            buffer_count_ + static_cast<int>(program->kept_buffers.size()), inputs);
  };
  Schedule derivation = schedule(std::move(parts->derivation));
  program->reusing = schedule(std::move(parts->rest));
  // As one run, its launches can all be dropped after a Refusal.
  program->deriving = concatenated(std::move(derivation), program->reusing);
  const Runtime::Lock lock = core.runtime().enter();
  program->key = core.memory().derived().new_key();
  return program;
}

}  // namespace anygpu
