#include "replay/step.h"

#include <chrono>
#include <cmath>
#include <random>

#include "device/selected_devices.h"
#include "device/timeline.h"
#include "engine/engine.h"
#include "tensorflow/cluster/cluster.h"
#include "tensorflow/cluster/graph_file.h"

namespace anygpu::replay {
namespace {

using Clock = std::chrono::steady_clock;
using Numbers = std::vector<double>;

// Integers are 0 or 1, which any index may be. Floats are positive, as a variance must be, and so
// small in a matrix that no layer magnifies its input.
Tensor random_input(Engine& engine, const tf::GraphFile::Input& input, std::minstd_rand& random) {
  const auto& [dtype, shape, content] = input;
  if (!content.empty()) return Tensor::from_host(engine, dtype, shape, content.data());
  const DType part = dtype == DType::kComplex64 ? DType::kFloat32 : dtype;
  const int64_t count = element_count(shape);
  const bool is_matrix = shape.size() >= 2 && count > 0;
  const double limit = !is_float(part) ? 2
                       : is_matrix ? static_cast<double>(shape.back()) / static_cast<double>(count)
                                   : 0.5;
  std::uniform_real_distribution<double> uniform(0, limit);
  std::vector<std::byte> bytes(count * size_of(dtype));
  // A prime number of elements, which then repeat. Drawing them all would take most of a run.
  const size_t period = std::min<size_t>(bytes.size(), size_t{100003} * size_of(part));
  for (size_t at = 0; at < period; at += size_of(part))
    write_number(part, is_float(part) ? uniform(random) : std::floor(uniform(random)), &bytes[at]);
  for (size_t at = period; at < bytes.size(); at += period)
    std::copy_n(bytes.begin(), std::min(period, bytes.size() - at), &bytes[at]);
  return Tensor::from_host(engine, dtype, shape, bytes.data());
}

Numbers numbers_of(const Tensor& tensor) {
  const DType part = tensor.dtype() == DType::kComplex64 ? DType::kFloat32 : tensor.dtype();
  const std::vector<std::byte> bytes = tensor.to_vector<std::byte>();
  Numbers numbers;
  for (size_t at = 0; at < bytes.size(); at += size_of(part))
    numbers.push_back(read_number(part, &bytes[at]));
  return numbers;
}

double relative_difference(const Numbers& actual, const Numbers& expected) {
  if (actual.size() != expected.size()) return 1;
  double difference = 0, magnitude = 0;
  for (size_t i = 0; i < actual.size(); ++i) {
    if (std::isfinite(expected[i])) magnitude = std::max(magnitude, std::abs(expected[i]));
    if (actual[i] == expected[i] || (std::isnan(actual[i]) && std::isnan(expected[i]))) continue;
    if (!std::isfinite(actual[i] - expected[i])) return 1;
    difference = std::max(difference, std::abs(actual[i] - expected[i]));
  }
  return magnitude > 0 ? difference / magnitude : difference;
}

// One graph with its inputs, which are the same for each engine.
struct Loaded {
  Loaded(Engine& engine, const tf::GraphFile& file) : cluster(file.program) {
    std::minstd_rand random;
    for (const tf::GraphFile::Input& input : file.inputs)
      inputs.push_back(random_input(engine, input, random));
  }

  // The outputs, and the variables.
  Tensors with_variables(Tensors outputs) const {
    for (const int position : cluster.program().variables) outputs.push_back(inputs[position]);
    return outputs;
  }

  tf::Cluster cluster;
  Tensors inputs;
};

std::unique_ptr<Engine> open_engine(const Candidate& candidate, bool fuses) {
  Settings chosen = settings();
  if (!fuses) chosen.test = TestSwitches("fusion=off");
  return std::make_unique<Engine>(candidate.open(), chosen);
}

double difference_from_unfused(Engine& fused, Engine& unfused, const tf::GraphFile& file) {
  const Loaded ours(fused, file), reference(unfused, file);
  const Tensors actual = ours.with_variables(ours.cluster.run(fused, ours.inputs));
  const Tensors expected =
      reference.with_variables(reference.cluster.run_op_by_op(unfused, reference.inputs));
  double error = 0;
  for (size_t i = 0; i < actual.size(); ++i)
    error = std::max(error, relative_difference(numbers_of(actual[i]), numbers_of(expected[i])));
  return error;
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
    for (const auto& [path, file] : files)
      report.error = std::max(report.error, difference_from_unfused(*engine, *unfused, file));
  }

  std::map<std::string, Loaded> graphs;
  for (const auto& [path, file] : files) graphs.try_emplace(path, *engine, file);
  const auto run_step = [&] {
    std::vector<Tensors> outputs;
    outputs.reserve(paths.size());
    for (const std::string& path : paths) {
      const Loaded& graph = graphs.at(path);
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
