// Takes a reduction apart and puts it together again. A long one is a chain of nodes, its stages,
// each of which combines the partial results of the one before.
#pragma once

#include <map>

#include "device/info.h"
#include "engine/plan/dataflow.h"

namespace anygpu {

// The node itself if it leaves one piece. Negative if anything else needs the partial results.
int last_stage(const Dataflow& flow, int first);

// Whether it reduces [rows, columns] down the columns, in float32, and has more elements than that.
bool reduces_columns(const Node& node, int64_t elements);

// A new dense temporary.
View add_temporary(Graph& graph, DType dtype, int64_t count);

// `first` with outputs for its plan, and the stages that then give `results`.
Nodes stages_from(Node first, const std::vector<View>& results, Graph& graph,
                  const DeviceInfo& device);

// By position, the nodes that take the place of one.
using Replacements = std::map<int, Nodes>;
void replace_nodes(Dataflow& flow, Replacements replacements);

}  // namespace anygpu
