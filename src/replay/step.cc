#include "replay/step.h"

#include <chrono>
#include <cmath>

#include "device/selected_devices.h"
#include "device/timeline.h"
#include "engine/engine.h"
#include "replay/agreement.h"
#include "replay/loaded_graph.h"

namespace anygpu::replay {
namespace {

using Clock = std::chrono::steady_clock;

std::unique_ptr<Engine> open_engine(const Candidate& candidate, bool fuses) {
  Settings chosen = settings();
  if (!fuses) chosen.test = TestSwitches("fusion=off");
  return std::make_unique<Engine>(candidate.open(), chosen);
}

// Each graph has inputs of its own here, so one would not see another's updates of its weights.
void forget_trained_weights(std::map<std::string, tf::GraphFile>& files) {
  const bool trains = std::ranges::any_of(files, [](const auto& entry) {
    const tf::GraphFile& file = entry.second;
    return std::ranges::any_of(file.program.variables,
                               [&](int position) { return is_float(file.inputs[position].dtype); });
  });
  if (!trains || files.size() == 1) return;
  for (auto& [path, file] : files) file.program.weights.clear();
}

double milliseconds_since(Clock::time_point start) {
  return std::chrono::duration<double, std::milli>(Clock::now() - start).count();
}

std::vector<TimedLaunch> launches_of(const Timeline& timeline) {
  std::vector<TimedLaunch> launches;
  for (const Timeline::Event& event : timeline.events()) {
    if (event.activity != Timeline::Activity::kKernel) continue;
    launches.push_back({timeline.names()[event.name], event.amount,
                        1e-3 * static_cast<double>(event.end - event.begin)});
  }
  return launches;
}

}  // namespace

Report replay_step(const std::vector<std::string>& paths, const Options& options) {
  std::map<std::string, tf::GraphFile> files;
  for (const std::string& path : paths) files.try_emplace(path, tf::read_graph_file(path));
  forget_trained_weights(files);
  const Candidate candidate = selected_devices()[0];
  const std::unique_ptr<Engine> engine = open_engine(candidate, true);
  Report report{
      .device = engine->info().name, .milliseconds = INFINITY, .host_milliseconds = INFINITY};
  if (options.checks) {
    const std::unique_ptr<Engine> unfused = open_engine(candidate, false);
    for (const auto& [path, file] : files) {
      const Agreement agreement = compare_with_unfused(*engine, *unfused, file);
      report.error = std::max(report.error, agreement.error);
      report.share_of_bound = std::max(report.share_of_bound, agreement.share_of_bound);
    }
  }

  std::map<std::string, LoadedGraph> graphs;
  for (const auto& [path, file] : files) graphs.try_emplace(path, *engine, file);
  const auto run_step = [&] {
    std::vector<Tensors> outputs;
    outputs.reserve(paths.size());
    for (const std::string& path : paths) {
      const LoadedGraph& graph = graphs.at(path);
      outputs.push_back(graph.cluster.run(*engine, graph.inputs));
    }
    engine->flush();
    return outputs;
  };
  // These plan and compile.
  constexpr int kWarmUpSteps = 2;
  for (int step = 0; step < kWarmUpSteps + options.repeats; ++step) {
    const uint64_t launches = engine->stats().launches;
    const Clock::time_point start = Clock::now();
    const std::vector<Tensors> outputs = run_step();
    const double host = milliseconds_since(start);
    engine->synchronize();
    if (step < kWarmUpSteps) continue;
    report.milliseconds = std::min(report.milliseconds, milliseconds_since(start));
    report.host_milliseconds = std::min(report.host_milliseconds, host);
    report.launches = engine->stats().launches - launches;
  }
  if (options.profiles) {
    engine->start_profile();
    run_step();
    report.profile = launches_of(*engine->stop_profile());
  }
  return report;
}

}  // namespace anygpu::replay
