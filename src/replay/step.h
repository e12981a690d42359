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
  // The largest difference from the unfused form, over the largest magnitude in that tensor.
  double error = 0;
  // One more step, by the device's clock. Its launches cannot overlap, so they add up to more.
  std::vector<TimedLaunch> profile;
};

// Runs on the first selected device.
Report replay_step(const std::vector<std::string>& paths, const Options& options);

}  // namespace anygpu::replay
