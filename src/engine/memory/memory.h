// A device's memory as ops see it: the budget, the pool and the pager together, and their errors.
#pragma once

#include "engine/memory/budget.h"
#include "engine/memory/derived_store.h"
#include "engine/memory/pager.h"
#include "engine/memory/ticker.h"
#include "engine/runtime.h"

namespace anygpu {

// All but the constructor and stop_ageing() need the lock.
class Memory {
 public:
  explicit Memory(Runtime& runtime);

  Pool& pool() { return pool_; }
  Pager& pager() { return pager_; }
  DerivedStore& derived() { return derived_; }
  uint64_t limit() const { return budget_.limit(); }

  // Charges the budget and has the pool hold memory for it, or throws. `run_recorded` may unlock,
  // and frees the storages that only recorded work still holds.
  void charge(const Storage& storage, FunctionRef<void()> run_recorded);
  void release(const Storage& storage);
  // Makes sure that a node which binds these will be able to run, or throws. After `run_recorded`,
  // no promise may stand.
  void require_room(const Storages& storages, FunctionRef<void()> run_recorded);
  // As in Pager, but derived weights go before anything is paged out or refused.
  bool place(const Storages& storages);
  bool place_without_paging(const Storages& storages);
  // Whether so many more bytes would leave a good part of the device free.
  bool has_plenty_after(uint64_t bytes) const;

  // Where the driver lacks memory of its own, returns it a block, if possible with none of `kept`,
  // and tries once more. Adds the device and the op, which the action may set, to a Refusal's
  // message.
  void attempt(const char* const& op, const Storages& kept, FunctionRef<void()> action);

  // While the process may be exiting, and its driver gone, idle memory is left alone.
  void set_resting(bool is_resting) { is_resting_ = is_resting; }
  void stop_ageing() { ticker_.reset(); }

 private:
  void charge_budget(const Storage& storage, FunctionRef<void()> run_recorded);
  [[noreturn]] void fail_for_driver(uint64_t needed_bytes) const;
  void age() noexcept;

  Runtime& runtime_;
  Pool pool_;
  Budget budget_;
  Pager pager_;
  DerivedStore derived_;
  bool is_resting_ = false;
  std::optional<Ticker> ticker_;
};

// Throws AllocationTooLarge unless one allocation of the device can have so many bytes.
void require_one_allocation(const Runtime& runtime, uint64_t bytes);

}  // namespace anygpu
