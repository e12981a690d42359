#include "engine/capture/schedule.h"

#include "engine/core.h"

namespace anygpu {

Plan plan_capture(Core& core, Graph graph) {
  const Runtime& runtime = core.runtime();
  return plan(std::move(graph), runtime.info(), PlanOptions::for_cluster(runtime.switches()));
}

Schedule compile_schedule(Core& core, const Plan& plan, std::vector<Place> places,
                          int first_temporary, const SharedStorages& wanted) {
  places.resize(plan.layout.places.size());
  for (int value = 0; value < places.size(); ++value) {
    const auto [buffer, offset] = plan.layout.places[value];
    if (buffer != Place::kNowhere) places[value] = {first_temporary + buffer, offset};
  }
  Schedule schedule{.temporaries = plan.layout.buffers};
  const Runtime::Lock lock = core.runtime().enter();
  core.runtime().on_device(
      [&] { schedule.executable = core.compiler().compile(plan, places, wanted); });
  return schedule;
}

Schedule concatenated(Schedule first, const Schedule& second) {
  const auto take_larger = [](auto& sizes, const auto& others) {
    sizes.resize(std::max(sizes.size(), others.size()));
    for (size_t i = 0; i < others.size(); ++i) sizes[i] = std::max(sizes[i], others[i]);
  };
  std::vector<Executable::Launch>& launches = first.executable.launches;
  for (Executable::Launch& launch : launches) {
    for (Executable::Binding& binding : launch.bindings)
      binding.is_last_use &= second.executable.use_of(binding.buffer) == Executable::Use::kNone;
  }
  launches.insert(launches.end(), second.executable.launches.begin(),
                  second.executable.launches.end());
  take_larger(first.executable.uses, second.executable.uses);
  take_larger(first.temporaries, second.temporaries);
  return first;
}

}  // namespace anygpu
