#include "tensorflow/graph/variants.h"

#include <algorithm>

#include "tensorflow/c_api.h"
#include "tensorflow/graph/xla.h"

namespace anygpu::tf {
namespace {

// Parts of the names of the ops that make or read such variants.
constexpr std::string_view kForeignOps[] = {"RaggedTensorToVariant", "RaggedTensorFromVariant",
                                            "CompositeTensorVariant", "SparseMatrix", "TensorMap"};

}  // namespace

bool may_hold_foreign_variants(std::string_view graph_def) {
  return std::any_of(std::begin(kForeignOps), std::end(kForeignOps),
                     [&](std::string_view op) { return contains(graph_def, op); });
}

void move_variant_arithmetic_to_cpu(GraphDef& graph) {
  for (NodeDef& node : graph.nodes) {
    const bool is_arithmetic = node.op == "AddN" || node.op == "ZerosLike";
    const bool on_variants = value_of(node.attributes, "T").integer == kVariantCode;
    if (is_arithmetic && on_variants && !is_on_cpu(node)) move_to_cpu(node);
  }
}

}  // namespace anygpu::tf
