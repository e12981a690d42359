#include "engine/graph/node.h"

namespace anygpu {
namespace {

constexpr int kGuessedTrips = 8;
// A GPU does about this many multiply-adds in the time that it moves one element.
constexpr int kWorkPerAccess = 32;

}  // namespace

bool View::is_all_of(uint64_t bytes) const {
  return layout.is_dense() && layout.count() * size_of(dtype) == bytes;
}

bool same_elements(const View& a, const View& b) {
  return a.value == b.value && size_of(a.dtype) == size_of(b.dtype) && a.layout == b.layout;
}

bool may_overlap(const View& a, const View& b) {
  return a.value == b.value && a.footprint().may_overlap(b.footprint());
}

Step copy_step(Operand source) {
  static const auto* const identities = [] {
    auto* functions = new std::vector<std::shared_ptr<const ir::Function>>;
    for (const DType value_type : {DType::kUInt32, DType::kUInt64}) {
      ir::Builder builder;
      functions->push_back(
          std::make_shared<ir::Function>(builder, Values{ir::parameter(0, value_type)}));
    }
    return functions;
  }();
  const DType type = source.view.dtype;
  return {(*identities)[type == DType::kUInt64], {std::move(source)}, {type}};
}

const Operand* Node::copied() const {
  if (kind != Kind::kMap || steps.size() != 1 || steps[0].operands.size() != 1) return nullptr;
  const Operand& operand = steps[0].operands[0];
  const bool is_data =
      operand.kind == Operand::Kind::kLoad || operand.kind == Operand::Kind::kScalar;
  const bool unchanged = steps[0].function->forwarded_parameter() == 0;
  return is_data && unchanged && operand.view.dtype == outputs[0].dtype ? &operand : nullptr;
}

ValueList Node::values() const {
  ValueList all;
  const auto add = [&](const View& view) {
    if (!all.contains(view.value)) all.push_back(view.value);
  };
  for_each_read([&](const Operand& operand) { add(operand.view); });
  for (const View& output : outputs) add(output);
  return all;
}

void Node::renumber(const ValueList& values, int first_word) {
  for (Step& step : steps) {
    step.first_word += first_word;
    for (Operand& operand : step.operands) {
      if (operand.reads_memory()) operand.view.value = values[operand.view.value];
      if (operand.kind == Operand::Kind::kScalar) operand.word += first_word;
    }
  }
  for (View& output : outputs) output.value = values[output.value];
}

void Node::hash(Hasher& hasher) const {
  hasher.add(kind, count, reinterpret_cast<uintptr_t>(name), pinned);
  if (kind == Kind::kReduce) hasher.add(plan, reducer);
  if (is_generator()) hasher.add(generator.key, generator.work);
  for (const Step& step : steps) {
    if (step.function) hasher.add(step.function->digest());
    hasher.add(step.results, step.first_word, step.operands.size());
    for (const Operand& operand : step.operands) {
      const View& view = operand.view;
      hasher.add(operand.kind, view.value, view.dtype, view.layout, operand.word);
    }
  }
  for (const View& output : outputs) hasher.add(output.value, output.dtype, output.layout);
}

int Node::cost() const {
  int total = 0;
  for (const Step& step : steps) {
    if (!step.function) continue;
    total += step.function->cost() * (step.function->has_loops() ? kGuessedTrips : 1);
  }
  return total;
}

bool Node::writes(int value) const { return std::ranges::count(outputs, value, &View::value) > 0; }

bool Node::has_loops() const {
  return std::any_of(steps.begin(), steps.end(),
                     [](const Step& step) { return step.function && step.function->has_loops(); });
}

int64_t Node::work() const {
  if (is_generator()) return generator.work;
  auto accesses = static_cast<int64_t>(outputs.size());
  for_each_read([&](const Operand&) { ++accesses; });
  return count * (cost() + kWorkPerAccess * accesses);
}

}  // namespace anygpu
