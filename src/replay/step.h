// Checks and times the graph files of one step.
#pragma once

#include <cstdint>
#include <string>
#include <vector>

namespace anygpu::replay {

struct Options {
  int repeats = 10;
  bool checks = true;
  bool profiles = false;
};

struct TimedLaunch {
  std::string name;
  int64_t groups = 0;
  double microseconds = 0;
};

struct Report {
  std::string device;
  // The least of the timed steps: until the device is idle, and until the host has handed over all.
  double milliseconds = 0;
  double host_milliseconds = 0;
  uint64_t launches = 0;
  // The worst of the graphs, as in agreement.h.
  double error = 0;
  double share_of_bound = 0;
  // One more step, by the device's clock. Its launches cannot overlap, so they add up to more.
  std::vector<TimedLaunch> profile;

  bool passed() const { return share_of_bound <= 1; }
};

// Runs on the first selected device.
Report replay_step(const std::vector<std::string>& paths, const Options& options);

}  // namespace anygpu::replay
