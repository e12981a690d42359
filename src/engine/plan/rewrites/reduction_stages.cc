#include "engine/plan/rewrites/reduction_stages.h"

namespace anygpu {
namespace {

Step step_that_loads(const std::vector<View>& parts) {
  ir::Builder builder;
  Step step;
  Values parameters;
  for (const View& part : parts) {
    parameters.push_back(ir::parameter(parameters.size(), part.dtype));
    step.operands.push_back({Operand::Kind::kLoad, part});
    step.results.push_back(part.dtype);
  }
  step.function = std::make_shared<ir::Function>(builder, parameters);
  return step;
}

}  // namespace

int last_stage(const Dataflow& flow, int first) {
  int stage = first;
  while (flow.nodes()[stage].plan.pieces() > 1) {
    const NodeFacts& facts = flow.facts(stage);
    const auto escapes = [](const ResultFacts& result) { return result.escapes; };
    if (facts.successors.size() != 1 || std::ranges::any_of(facts.results, escapes)) return -1;
    stage = facts.successors[0];
  }
  return stage;
}

bool reduces_columns(const Node& node, int64_t elements) {
  const auto is_float32 = [](DType type) { return type == DType::kFloat32; };
  return node.kind == Node::Kind::kReduce && node.plan.outer == 1 && node.plan.inner > 1 &&
         node.count > elements && std::ranges::all_of(node.reducer.types, is_float32);
}

View add_temporary(Graph& graph, DType dtype, int64_t count) {
  graph.values.push_back(
      {.bytes = static_cast<uint64_t>(count) * size_of(dtype), .is_temporary = true});
  return {static_cast<int>(graph.values.size()) - 1, dtype, Layout::dense({count}).collapsed()};
}

Nodes stages_from(Node first, const std::vector<View>& results, Graph& graph,
                  const DeviceInfo& device) {
  Nodes stages{std::move(first)};
  while (stages.back().plan.pieces() > 1) {
    Node& stage = stages.back();
    const ReducePlan& plan = stage.plan;
    stage.outputs.clear();
    for (const DType type : stage.reducer.types)
      stage.outputs.push_back(add_temporary(graph, type, plan.output_count()));
    Node next{.kind = Node::Kind::kReduce,
              .count = plan.output_count(),
              .steps = {step_that_loads(stage.outputs)},
              .plan = plan_reduction(plan.outer, plan.pieces(), plan.inner, device),
              .reducer = stage.reducer,
              .narrow_reach = stage.narrow_reach,
              .name = stage.name};
    stages.push_back(std::move(next));
  }
  stages.back().outputs = results;
  return stages;
}

void replace_nodes(Dataflow& flow, Replacements replacements) {
  if (replacements.empty()) return;
  Nodes nodes;
  nodes.reserve(flow.nodes().size() + replacements.size());
  for (int index = 0; index < flow.nodes().size(); ++index) {
    const auto replacement = replacements.find(index);
    if (replacement == replacements.end()) {
      nodes.push_back(std::move(flow.nodes()[index]));
      continue;
    }
    for (Node& node : replacement->second) nodes.push_back(std::move(node));
  }
  flow.nodes() = std::move(nodes);
  flow.update();
}

}  // namespace anygpu
