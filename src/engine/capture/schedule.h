// A captured Graph, planned and compiled.
#pragma once

#include "engine/launch/executable.h"
#include "engine/plan/plan.h"

namespace anygpu {

class Core;

struct Schedule {
  Executable executable;
  // The bytes of its last buffers, which live for one run.
  std::vector<uint64_t> temporaries;
};

// Needs no lock.
Plan plan_capture(Core& core, Graph graph);

// `places` has the values that are no temporaries, in the buffers before `first_temporary`.
// `wanted` are soon to be used. Takes the lock, and unlocks.
Schedule compile_schedule(Core& core, const Plan& plan, std::vector<Place> places,
                          int first_temporary, const SharedStorages& wanted);

// Both in one run. The second reuses the temporaries of the first.
Schedule concatenated(Schedule first, const Schedule& second);

}  // namespace anygpu
