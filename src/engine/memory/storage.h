// The memory behind tensors, and how the engine tells whether anyone can still ask for it.
#pragma once

#include <atomic>
#include <cstddef>
#include <memory>
#include <vector>

#include "base/small_vector.h"
#include "device/device.h"

namespace anygpu {

class Engine;
struct Storage;

// Up to this size, a storage may live on the host until a kernel needs it.
constexpr uint64_t kSmallBytes = 1024;

// Names one content of one storage. Addresses are reused, and stamps are not.
struct Stamp {
  uint64_t serial = 0;
  uint64_t version = 0;

  bool operator==(const Stamp&) const = default;
};
using Stamps = std::vector<Stamp>;

class StorageOwner {
 public:
  virtual ~StorageOwner() = default;
  // Throws if the device cannot hold it.
  virtual void charge(const Storage& storage) = 0;
  // No tensor refers to it any more.
  virtual void note_death(const Storage& storage) = 0;
  virtual void release(const Storage& storage) = 0;
};

// Shared by an Allocation and by the work that uses it. The engine's lock guards all but `alive`.
struct Storage {
  Storage(StorageOwner& charged, uint64_t size) : owner(charged), bytes(size) {
    owner.charge(*this);
  }
  ~Storage() { owner.release(*this); }
  Storage(const Storage&) = delete;
  Storage& operator=(const Storage&) = delete;

  uint64_t padded_bytes() const { return align_region(bytes); }
  bool is_unset() const { return !on_host && !on_device; }
  Stamp stamp() const { return {serial, version}; }
  void note_host_write() { note_write(true); }
  void note_device_write() { note_write(false); }

  StorageOwner& owner;
  const uint64_t bytes;
  // Unique in the process, and never zero.
  const uint64_t serial = next_serial();
  // False once no tensor or address refers to it, so that only recorded work can read it.
  std::atomic<bool> alive = true;

  // Null until a launch or an upload needs it, and while it is paged out.
  Region region;
  // The device's content while it has no region (engine/memory/pager.h).
  std::vector<std::byte> paged;
  size_t resident_index = 0;
  std::vector<std::byte> host;
  // Where the newest content is. The device counts once the recorded work will have run.
  bool on_host = false;
  bool on_device = false;
  // `host` holds the newest content for reads alone, since plans must not depend on who read what.
  bool is_read_ahead = false;
  // What the newest node wrote. Lets untyped copies match their producer.
  DType written_as = DType::kUInt32;
  // Grows with each write, as soon as that is recorded.
  uint64_t version = 0;
  // The DerivedStore may hold something that was computed from it.
  bool has_derived = false;
  // The numbers on the tape of the last operations that used and wrote it. Zero if there was none.
  uint64_t last_use = 0;
  uint64_t last_write = 0;
  // The scalars that came from the same plan. A download takes them along.
  std::shared_ptr<const std::vector<std::weak_ptr<Storage>>> siblings;
  // How many threads are reading its region, which they do with the lock released.
  int downloads = 0;
  // Its number while storages are being numbered, and otherwise of no meaning.
  int slot = -1;

 private:
  static uint64_t next_serial() {
    static std::atomic<uint64_t> count = 0;
    return count.fetch_add(1, std::memory_order_relaxed) + 1;
  }
  void note_write(bool by_host) {
    on_host = by_host;
    on_device = !by_host;
    is_read_ahead = false;
    ++version;
  }
};

// Distinct ones, such as those that a kernel binds.
using Storages = SmallVector<Storage*, 16>;
using SharedStorages = std::vector<std::shared_ptr<Storage>>;

inline Stamps stamps_of(const Storages& storages) {
  Stamps stamps;
  stamps.reserve(storages.size());
  for (const Storage* storage : storages) stamps.push_back(storage->stamp());
  return stamps;
}

// Appends the storage unless this function has already, and returns its position. Needs the lock.
inline int number_storage(SharedStorages& numbered, const std::shared_ptr<Storage>& storage) {
  const int slot = storage->slot;
  if (slot >= 0 && slot < numbered.size() && numbered[slot] == storage) return slot;
  numbered.push_back(storage);
  return storage->slot = static_cast<int>(numbered.size()) - 1;
}

// Shared by tensors and addresses. Its end is the death of the storage's content.
class Allocation {
 public:
  Allocation(Engine& engine, uint64_t bytes);
  ~Allocation();
  Allocation(const Allocation&) = delete;
  Allocation& operator=(const Allocation&) = delete;

  Engine& engine;
  const std::shared_ptr<Storage> storage;
  std::atomic<bool> has_address = false;
};

using Allocations = std::vector<std::shared_ptr<Allocation>>;

}  // namespace anygpu
