// Which sets of nodes one kernel can compute, and does well to.
#pragma once

#include <optional>
#include <string_view>

#include "device/info.h"
#include "engine/plan/dataflow.h"

namespace anygpu {

// Completes "not fused, because". Nothing if there is no obstacle.
using Obstacle = std::optional<std::string_view>;

// Looks only at the members themselves, which are in the order of the graph. Whether a path leaves
// the set and comes back is the caller's question.
Obstacle why_not_fused(const Dataflow& flow, const NodeList& members, const DeviceInfo& device);

// How much more a kernel could take.
struct Room {
  int members = 0;
  int bindings = 0;
  int cost = 0;
};

// For recomputed nodes, beside these members.
Room room_to_recompute(const Dataflow& flow, const NodeList& members, const DeviceInfo& device);

// An epilogue is compiled once for each vector of a thread's tile, unless it costs more than this.
constexpr int kMostUnrolledCost = 100;

// Whether a result must reach memory when these nodes share a kernel.
bool is_stored(const ResultFacts& result, const NodeList& members);

}  // namespace anygpu
