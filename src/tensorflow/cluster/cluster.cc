#include "tensorflow/cluster/cluster.h"

#include "base/log.h"
#include "device/refusal.h"
#include "engine/capture/replay.h"
#include "engine/engine.h"
#include "tensorflow/cluster/attention/rewriter.h"

namespace anygpu::tf {
namespace {

std::atomic<uint64_t> cluster_count = 0;

template <class F>
void for_each_use(const ClusterProgram::Member& member, const F& visit) {
  for (const int value : member.inputs) visit(value);
  if (member.target != ClusterProgram::kNone) visit(member.target);
}

template <class F>
void for_each_output(const ClusterProgram::Member& member, const F& visit) {
  for (int i = 0; i < member.output_dtypes.size(); ++i) visit(member.first_output + i);
}

Tensors gather(const Tensors& values, const std::vector<int>& which) {
  Tensors gathered;
  gathered.reserve(which.size());
  for (const int value : which) {
    invariant(values[value].defined(), "a cluster uses a value that it has not computed");
    gathered.push_back(values[value]);
  }
  return gathered;
}

void scatter(const Tensors& given, const std::vector<int>& which, Tensors& values) {
  invariant(given.size() == which.size(), "a cluster got {} values for {}", given.size(),
            which.size());
  for (size_t i = 0; i < which.size(); ++i) values[which[i]] = given[i];
}

std::vector<int> weights_among(const std::vector<int>& inputs, const ClusterProgram& program) {
  const std::set<int> weights(program.weights.begin(), program.weights.end());
  std::vector<int> positions;
  for (int position = 0; position < inputs.size(); ++position) {
    if (weights.contains(inputs[position])) positions.push_back(position);
  }
  return positions;
}

}  // namespace

Cluster::Cluster(ClusterProgram program)
    : program_(std::move(program)),
      serial_(++cluster_count),
      members_(program_.members.begin(), program_.members.end()),
      attentions_(program_, members_),
      last_uses_(program_.value_count) {
  for (int index = 0; index < members_.size(); ++index) {
    const auto use = [&](int value) { last_uses_[value] = index; };
    for_each_use(program_.members[index], use);
    for_each_output(program_.members[index], use);
  }
  whole_ = {.end = static_cast<int>(members_.size()),
            .inputs = program_.inputs,
            .outputs = program_.outputs,
            .weights = weights_among(program_.inputs, program_),
            .key = hash_of(serial_)};
  for (const auto& donation : program_.donations) whole_.inputs.push_back(donation.target);
  for (const int value : program_.outputs) last_uses_[value] = whole_.end;
}

Tensors Cluster::run(Engine& engine, const Tensors& inputs) const {
  if (!is_split()) {
    if (std::optional<Tensors> outputs = replay_segment(engine, whole_, inputs))
      return std::move(*outputs);
  }
  Tensors values(program_.value_count);
  scatter(inputs, whole_.inputs, values);
  for (int next = 0; next < whole_.end;) {
    const std::shared_ptr<const Segment> segment = segment_at(next);
    if (!segment) {
      run_member(engine, next++, values);
      continue;
    }
    const std::optional<Tensors> outputs =
        replay_segment(engine, *segment, gather(values, segment->inputs));
    if (!outputs) continue;
    scatter(*outputs, segment->outputs, values);
    next = segment->end;
    for (const int value : segment->inputs) {
      if (last_uses_[value] < next) values[value] = {};
    }
  }
  return gather(values, whole_.outputs);
}

Tensors Cluster::run_op_by_op(Engine& engine, const Tensors& inputs) const {
  return run_members(engine, whole_, inputs);
}

bool Cluster::is_split() const {
  const std::scoped_lock lock(mutex_);
  return !unfit_.empty();
}

std::shared_ptr<const Cluster::Segment> Cluster::segment_at(int begin) const {
  const std::scoped_lock lock(mutex_);
  const auto unfit = unfit_.lower_bound(begin);
  const int end = unfit == unfit_.end() ? whole_.end : *unfit;
  if (end == begin) return nullptr;
  std::shared_ptr<const Segment>& known = segments_[begin];
  if (known && known->end == end) return known;

  Segment segment{.begin = begin, .end = end, .key = hash_of(serial_, begin, end)};
  std::vector<bool> is_met(program_.value_count);
  for (int index = begin; index < end; ++index) {
    for_each_use(program_.members[index], [&](int value) {
      if (!is_met[value]) segment.inputs.push_back(value);
      is_met[value] = true;
    });
    for_each_output(program_.members[index], [&](int value) {
      if (last_uses_[value] >= end) segment.outputs.push_back(value);
      is_met[value] = true;
    });
  }
  segment.weights = weights_among(segment.inputs, program_);
  return known = std::make_shared<const Segment>(std::move(segment));
}

std::optional<Tensors> Cluster::replay_segment(Engine& engine, const Segment& segment,
                                               const Tensors& inputs) const {
  Replayed replayed;
  try {
    replayed = replay_with_attention(engine, segment, inputs);
  } catch (const Refusal&) {
    throw;
  } catch (const Error& error) {
    // The ops may fit the memory one by one. If not, or if an input is wrong, those before the
    // culprit take effect, as they would without a cluster.
    log_message(LogLevel::kDebug, "running a cluster op by op: {}", error.what());
    return run_members(engine, segment, inputs);
  }
  const std::scoped_lock lock(mutex_);
  for (const int op : replayed.unfit_ops) {
    if (!unfit_.insert(segment.begin + op).second) continue;
    log_message(LogLevel::kDebug, "{} reads a value that changes, and splits its cluster",
                members_[segment.begin + op].name());
  }
  return std::move(replayed.results);
}

Replayed Cluster::replay_with_attention(Engine& engine, const Segment& segment,
                                        const Tensors& inputs) const {
  std::set<int> rejected;
  const auto body = [&](Engine& capturing, const Tensors& given) {
    if (attentions_.all().empty() || engine.switches().is_off("attention"))
      return run_members(capturing, segment, given);
    AttentionRewriter rewriter(attentions_, segment.begin, segment.end, rejected);
    return run_members(capturing, segment, given, &rewriter);
  };
  // A capture that throws has had no effect.
  while (true) {
    try {
      return replay(engine, segment.key, inputs, body, segment.weights);
    } catch (const AttentionRewriter::Rejection& rejection) {
      rejected.insert(rejection.patterns.begin(), rejection.patterns.end());
    }
  }
}

Tensors Cluster::run_members(Engine& engine, const Segment& segment, const Tensors& inputs,
                             AttentionRewriter* rewriter) const {
  Tensors values(program_.value_count);
  scatter(inputs, segment.inputs, values);
  for (int index = segment.begin; index < segment.end; ++index)
    run_member(engine, index, values, rewriter);
  return gather(values, segment.outputs);
}

void Cluster::run_member(Engine& engine, int index, Tensors& values,
                         AttentionRewriter* rewriter) const {
  if (!rewriter || !rewriter->run(engine, index, values)) members_[index].run(engine, values);
  const auto drop = [&](int value) {
    if (last_uses_[value] == index) values[value] = {};
  };
  for_each_use(program_.members[index], drop);
  for_each_output(program_.members[index], drop);
}

}  // namespace anygpu::tf
