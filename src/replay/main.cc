// anygpu-replay: runs graph files (tensorflow/cluster/graph_file.h) as one step, on random data and
// without TensorFlow. It checks them against their unfused form, and times them.
#include <CLI/CLI.hpp>
#include <iostream>
#include <nlohmann/json.hpp>

#include "base/error.h"
#include "replay/step.h"

int main(int count, char** arguments) try {
  CLI::App app("Replays the files that ANYGPU_TEST=graphs=FOLDER has written, as one step.");
  std::vector<std::string> files;
  anygpu::replay::Options options;
  app.add_option("FILE", files, "The step's graph files, in order")->required();
  app.add_option("--repeats", options.repeats, "How many steps to time")
      ->check(CLI::PositiveNumber);
  app.add_flag("!--no-check", options.checks, "Do not compare with the unfused form");
  app.add_flag("--profile", options.profiles, "Also give the time of each launch");
  CLI11_PARSE(app, count, arguments);

  const anygpu::replay::Report report = anygpu::replay::replay_step(files, options);
  nlohmann::ordered_json json{{"device", report.device},
                              {"milliseconds", report.milliseconds},
                              {"host_milliseconds", report.host_milliseconds},
                              {"launches", report.launches},
                              {"error", report.error},
                              {"share_of_bound", report.share_of_bound},
                              {"passed", report.passed()}};
  for (const auto& [name, groups, microseconds] : report.profile)
    json["profile"].push_back({{"name", name}, {"groups", groups}, {"microseconds", microseconds}});
  std::cout << json.dump(-1, ' ', false, nlohmann::json::error_handler_t::replace) << '\n';
  return report.passed() ? 0 : 1;
} catch (const std::exception& error) {
  std::cerr << "anygpu-replay: " << error.what() << '\n';
  return 2;
}
