// Updates a key-value cache in place although its caller still holds the old one.
//
// A function that returns its input with one box replaced must copy the input, since the caller may
// read it again. Mostly the caller drops it at once. So the result takes over the input's memory,
// and the write saves what it replaces. Two nodes on the tape would make the input again from the
// result. If the input is freed first, they are dead, and nothing is ever copied.
#pragma once

#include "engine/graph/graph.h"
#include "engine/memory/storage.h"
#include "engine/plan/memory_layout.h"

namespace anygpu {

class Core;

struct Handover {
  // Buffers of the capture. The plan updates `giver` in place, and is given `taker` for it.
  int giver;
  int taker;
  // Holds what the write replaced, and where.
  int journal;
  // Their values are those three, in that order.
  Nodes restore;
};

// Rewrites the graph, and adds values and their places. `inputs` buffers come before `new_buffers`,
// to which it adds one for the journals.
std::vector<Handover> plan_handovers(Graph& graph, std::vector<Place>& places, int inputs,
                                     std::vector<uint64_t>& new_buffers);

// Both need the lock, which must be held from the first until the plan is in the executor. The
// buffers that the plan binds must have their regions.

// False if other work may still read a giver's memory.
bool can_hand_over(Core& core, const std::vector<Handover>& handovers,
                   const SharedStorages& buffers);
// Moves the memory, records the way back, and exchanges the two among the buffers.
void hand_over(Core& core, const std::vector<Handover>& handovers, SharedStorages& buffers);

}  // namespace anygpu
