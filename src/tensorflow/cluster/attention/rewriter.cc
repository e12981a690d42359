#include "tensorflow/cluster/attention/rewriter.h"

#include "base/log.h"
#include "device/refusal.h"
#include "engine/compute.h"

namespace anygpu::tf {

using Role = AttentionRole;

AttentionRewriter::AttentionRewriter(const AttentionPatterns& patterns, int begin, int end,
                                     const std::set<int>& rejected)
    : patterns_(patterns), deferred_(patterns) {
  for (int index = 0; index < patterns.all().size(); ++index) {
    const AttentionPattern& pattern = patterns.all()[index];
    if (pattern.begin < begin || pattern.end > end || rejected.contains(index)) continue;
    for (const int member : pattern.inner) parts_[member] = {Use::kScores, index};
    for (const int member : pattern.consumers) parts_[member] = {Use::kConsumer, index};
    unfinished_.insert(index);
  }
  for (int member = end - 1; member >= begin && !unfinished_.empty(); --member) {
    if (!parts_.contains(member)) defer_if_mask(member, begin, end);
  }
}

// A mask stays broadcast, or becomes bits, if nothing but attentions reads its elements.
void AttentionRewriter::defer_if_mask(int member, int begin, int end) {
  const Role role = patterns_.role(member);
  if (role < Role::kOnesLike) return;
  const ClusterProgram::Member& definition = patterns_.definition(member);
  const DType dtype = definition.output_dtypes[0];
  if (dtype != DType::kBool && !(is_float(dtype) && dtype != DType::kFloat64)) return;
  if (role == Role::kAtLeast) {
    const int numbers = definition.inputs[0], draw = patterns_.producer(numbers);
    if (patterns_.role(draw) != Role::kUniform || patterns_.readers(numbers).size() != 1) return;
    if (draw < begin || patterns_.definition(draw).output_dtypes[0] == DType::kFloat64) return;
  }
  std::optional<int> served;
  for (const int reader : patterns_.readers(definition.first_output)) {
    if (reader < end && reads_only_shapes(patterns_.role(reader))) continue;
    const auto part = parts_.find(reader);
    if (part == parts_.end()) return;
    const Role use = patterns_.role(reader);
    if (use == Role::kMatmul) return;
    if (role == Role::kAtLeast && use != Role::kSelect) return;
    const bool is_compared =
        use == Role::kAtLeast && patterns_.definition(reader).inputs[0] == definition.first_output;
    if (role == Role::kUniform && !is_compared) return;
    served = part->second.pattern;
  }
  if (served) parts_[member] = {Use::kMask, *served};
}

bool AttentionRewriter::run(Engine& engine, int member, Tensors& values) {
  if (unfinished_.empty()) return false;
  const Member& op = patterns_.member(member);
  const auto part = parts_.find(member);
  if (part == parts_.end()) {
    const Role role = patterns_.role(member);
    if (role != Role::kTranspose && role != Role::kReshape) return false;
    op.run(engine, values, [&](Call& call) {
      op.compute(call);
      deferred_.note_view(member, call, values[patterns_.definition(member).first_output].shape());
    });
    return true;
  }

  const int index = part->second.pattern;
  std::string reason;
  try {
    op.run(engine, values, [&](Call& call) { stand_in_for(member, call, values); });
    const AttentionPattern& pattern = patterns_.all()[index];
    if (member == std::max(*pattern.inner.rbegin(), *pattern.consumers.rbegin()))
      unfinished_.erase(index);
    return true;
  } catch (const AttentionMismatch& mismatch) {
    reason = mismatch.reason;
  } catch (const Refusal&) {
    throw;
  } catch (const Error& error) {
    // If an input is wrong, the plain op says so in its own words.
    reason = error.what();
  }
  log_message(LogLevel::kDebug, "no flash attention at {}: {}", op.name(), reason);
  throw rejection_of(index);
}

void AttentionRewriter::stand_in_for(int member, Call& call, Tensors& values) {
  const auto [use, index] = parts_.at(member);
  const bool has_gradients = patterns_.all()[index].has_gradients;
  if (use == Use::kConsumer) {
    const auto attention = attentions_.find(index);
    expect_in_attention(attention != attentions_.end(), "another matmul takes its scores");
    const Tensor result = attention->second.consume(member, values);
    // The program may update its own result in place, while the gradients still need ours.
    return call.set_output(0, has_gradients ? copy_of(result) : result);
  }
  values[patterns_.definition(member).first_output] =
      use == Use::kMask ? deferred_.defer_mask(member, call)
                        : deferred_.defer_scores(member, call, values);
  if (patterns_.role(member) != Role::kSoftmax) return;
  const MatchedAttention& attention =
      attentions_
          .try_emplace(index, patterns_.all()[index], member, patterns_, deferred_, operands_)
          .first->second;
  expect_in_attention(flash_attention_pays(call.engine(), attention.outline(), has_gradients),
                      "the plain ops are faster at its size");
}

// The other layers of a model would fail in the same way, and each would cost another capture.
AttentionRewriter::Rejection AttentionRewriter::rejection_of(int pattern) const {
  Rejection rejection;
  for (const int other : unfinished_) {
    if (patterns_.all()[other].ops == patterns_.all()[pattern].ops)
      rejection.patterns.push_back(other);
  }
  return rejection;
}

}  // namespace anygpu::tf
