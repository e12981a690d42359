// The test switches that make a driver misbehave (docs/testing.md). Each API puts stand-ins into
// its table of functions. Those are plain C functions, so the plan is one for the whole process.
#pragma once

#include <cstdint>
#include <map>
#include <optional>
#include <string>

#include "base/settings.h"

namespace anygpu::faults {

// Whether the switches ask for the stand-ins.
bool are_wanted(const TestSwitches& switches);
// Whether to ask the driver for its free memory. A mock card tells only if the switches say so.
bool tells_free_memory(const TestSwitches& switches, bool driver_tells);
// Follows `fail` and `card_bytes` from now on, and counts the calls from zero.
void plan(const TestSwitches& switches);
// By function.
std::map<std::string, int64_t> counted_calls();

struct Fault {
  // The call says that all is well, and its work is never done.
  bool drops = false;
  // Otherwise, it returns this.
  int result = 0;
};

// Counts a call, and says what must go wrong with it.
std::optional<Fault> count_call(const char* function);

// From a call planned to `hang` until the next plan, no work ends.
bool hangs();
void block_while_hanging();

// The memory that other programs leave of a card, by the driver's handles.
uint64_t free_card_bytes();
uint64_t taken_card_bytes();
void take_card_bytes(const void* handle, uint64_t bytes);
void return_card_bytes(const void* handle);

// Makes an entry of a table call `handler(function, arguments...)` instead of its function.
template <class Handler, class Result, class... Args>
void interpose(Result (*&entry)(Args...), Handler /*handler*/) {
  // Every lambda has a type of its own, and so one of these.
  static Result (*function)(Args...);
  if (entry == nullptr) return;
  function = entry;
  entry = [](Args... arguments) -> Result { return Handler()(function, arguments...); };
}

}  // namespace anygpu::faults
