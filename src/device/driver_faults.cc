#include "device/driver_faults.h"

#include <algorithm>
#include <cstdlib>
#include <mutex>
#include <thread>

namespace anygpu::faults {
namespace {

struct Plan {
  // The parts of FUNCTION:CALL:RESULT.
  std::string function;
  int64_t first_call = 0;
  int64_t last_call = 0;
  std::string result;

  uint64_t card_bytes = INT64_MAX;
  bool hangs = false;
  std::map<std::string, int64_t> calls;
};

struct State {
  std::mutex mutex;
  Plan plan;
  std::map<const void*, uint64_t> allocations;
  uint64_t taken_bytes = 0;
};

// Never destroyed, since a driver is called while the process exits.
State& state() {
  static auto& instance = *new State;
  return instance;
}

}  // namespace

bool are_wanted(const TestSwitches& switches) {
  return !(switches.get("fail") + switches.get("card_bytes") + switches.get("answer")).empty();
}

bool tells_free_memory(const TestSwitches& switches, bool driver_tells) {
  return are_wanted(switches) ? switches.is_on("budget") : driver_tells;
}

void plan(const TestSwitches& switches) {
  Plan plan{.card_bytes = static_cast<uint64_t>(switches.number("card_bytes", INT64_MAX))};
  if (const auto parts = split(switches.get("fail"), ':'); parts.size() == 3) {
    plan.function = parts[0];
    plan.first_call = std::atoll(parts[1].c_str());
    plan.last_call = parts[1].ends_with('+') ? INT64_MAX : plan.first_call;
    plan.result = parts[2];
  }
  const std::scoped_lock lock(state().mutex);
  state().plan = std::move(plan);
}

std::map<std::string, int64_t> counted_calls() {
  const std::scoped_lock lock(state().mutex);
  return state().plan.calls;
}

std::optional<Fault> count_call(const char* function) {
  const std::scoped_lock lock(state().mutex);
  Plan& plan = state().plan;
  const int64_t call = ++plan.calls[function];
  if (plan.function != function || call < plan.first_call || call > plan.last_call) return {};
  if (plan.result == "crash") std::abort();
  plan.hangs = plan.result == "hang";
  if (plan.hangs) return {};
  return Fault{.drops = plan.result == "drop", .result = std::atoi(plan.result.c_str())};
}

bool hangs() {
  const std::scoped_lock lock(state().mutex);
  return state().plan.hangs;
}

void block_while_hanging() {
  while (hangs()) std::this_thread::sleep_for(std::chrono::seconds(1));
}

uint64_t free_card_bytes() {
  const std::scoped_lock lock(state().mutex);
  return state().plan.card_bytes - std::min(state().plan.card_bytes, state().taken_bytes);
}

uint64_t taken_card_bytes() {
  const std::scoped_lock lock(state().mutex);
  return state().taken_bytes;
}

void take_card_bytes(const void* handle, uint64_t bytes) {
  const std::scoped_lock lock(state().mutex);
  state().allocations[handle] = bytes;
  state().taken_bytes += bytes;
}

void return_card_bytes(const void* handle) {
  const std::scoped_lock lock(state().mutex);
  if (const auto entry = state().allocations.extract(handle)) state().taken_bytes -= entry.mapped();
}

}  // namespace anygpu::faults
