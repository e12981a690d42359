#include "engine/memory/derived_store.h"

#include <algorithm>

namespace anygpu {
namespace {

// In periods of the pool. To derive an entry again costs no more than a run without it.
constexpr int kMostIdleAge = 10;
// A program that is short of memory once will be so again at its next step.
constexpr int kPausedRuns = 32;

}  // namespace

template <class Predicate>
void DerivedStore::erase_if(const Predicate& is_unwanted) {
  std::vector<uint64_t> keys;
  for (const auto& [key, entry] : entries_) {
    if (is_unwanted(entry)) keys.push_back(key);
  }
  for (const uint64_t key : keys) erase(key);
}

Allocations DerivedStore::find(uint64_t key, const Stamps& sources) {
  const auto found = entries_.find(key);
  if (found == entries_.end()) return {};
  Entry& entry = found->second;
  if (entry.sources != sources) {
    erase(key);
    return {};
  }
  entry.last_use = ++clock_;
  entry.idle_age = 0;
  return entry.buffers;
}

void DerivedStore::make_room(uint64_t bytes) {
  const auto last_use = [](const auto& entry) { return entry.second.last_use; };
  while (!entries_.empty() && bytes_ + bytes > capacity_)
    erase(std::ranges::min_element(entries_, {}, last_use)->first);
}

void DerivedStore::add(uint64_t key, const Storages& sources, Allocations buffers) {
  erase(key);
  Entry entry{.sources = stamps_of(sources), .buffers = std::move(buffers), .last_use = ++clock_};
  for (Storage* source : sources) source->has_derived = true;
  for (const auto& buffer : entry.buffers) entry.bytes += buffer->storage->bytes;
  make_room(entry.bytes);
  bytes_ += entry.bytes;
  entries_.emplace(key, std::move(entry));
}

void DerivedStore::erase(uint64_t key) {
  if (const auto entry = entries_.extract(key)) bytes_ -= entry.mapped().bytes;
}

void DerivedStore::note_release(const Storage& storage) {
  if (!storage.has_derived) return;
  erase_if([&](const Entry& entry) {
    return std::ranges::count(entry.sources, storage.serial, &Stamp::serial) > 0;
  });
}

void DerivedStore::age() {
  for (auto& [key, entry] : entries_) ++entry.idle_age;
  erase_if([](const Entry& entry) { return entry.idle_age > kMostIdleAge; });
}

bool DerivedStore::give_up() {
  if (entries_.empty()) return false;
  erase_if([](const Entry&) { return true; });
  pause();
  return true;
}

void DerivedStore::pause() { paused_runs_ = kPausedRuns; }

bool DerivedStore::sits_out() {
  if (paused_runs_ == 0) return false;
  --paused_runs_;
  return true;
}

}  // namespace anygpu
