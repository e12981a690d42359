#include "engine/capture/replay.h"

#include "device/refusal.h"
#include "engine/capture/capture.h"
#include "engine/core.h"

namespace anygpu {
namespace {

using Allocations = std::vector<std::shared_ptr<Allocation>>;

std::shared_ptr<const Captured> find_capture(Engine& engine, const Signature& signature,
                                             const Tensors& inputs, Body body) {
  Core& core = engine.core();
  Runtime::Lock lock = core.runtime().enter();
  if (const auto* known = core.captures().find(signature.key)) return *known;
  lock.unlock();
  auto made = std::make_shared<const Captured>(capture(engine, signature, inputs, body));
  if (core.runtime().switches().is_off("plan_cache")) return made;
  constexpr size_t kBytesPerWeight = 256;
  const HostProgram& host = made->host;
  const size_t bytes = host.initial.image.size() + host.initial.upload.size();
  lock.lock();
  return core.captures().add(
      signature.key, made, made->executable.weight() + host.steps.size() + bytes / kBytesPerWeight);
}

// Gives every buffer that a launch binds its region and its content. May unlock, but not once the
// first has its region.
void prepare_buffers(Core& core, const Captured& captured, const SharedStorages& buffers,
                     const std::vector<std::byte>& upload) {
  if (!upload.empty())
    core.transfers().write(*buffers[captured.upload_buffer], 0, upload.size(), upload.data());
  Storages bound;
  for (int buffer = 0; buffer < buffers.size(); ++buffer) {
    if (captured.executable.use_of(buffer) == Executable::Use::kNone) continue;
    core.transfers().bring_to_device(*buffers[buffer]);
    bound.push_back(buffers[buffer].get());
  }
  bool fits = false;
  core.runtime().on_device([&] {
    fits = std::ranges::all_of(bound, [&](Storage* storage) {
      return core.memory().pager().place_without_paging(*storage);
    });
  });
  if (!fits) fail(Code::kResourceExhausted, "anygpu: the plan's buffers do not fit together");
  for (Storage* storage : bound) storage->last_use = std::max(storage->last_use, Tape::kBeforeAll);
}

void note_writes(const Captured& captured, const SharedStorages& buffers,
                 const std::vector<std::byte>& image) {
  for (const auto& [buffer, written_as, host_offset] : captured.writes) {
    Storage& storage = *buffers[buffer];
    storage.written_as = written_as;
    if (!host_offset) {
      storage.note_device_write();
      continue;
    }
    const std::byte* content = image.data() + *host_offset;
    storage.host.assign(content, content + storage.bytes);
    storage.note_host_write();
  }
}

// Nothing, with no effect, if a result cannot take over an input's memory just now.
std::optional<Replayed> try_replay(Engine& engine, const Hash& ops, const Tensors& inputs,
                                   Body body, bool hands_over) {
  Signature signature(engine, hash_of(ops, hands_over), inputs);
  signature.hands_over = hands_over;
  std::shared_ptr<const Captured> captured;
  try {
    captured = find_capture(engine, signature, inputs, body);
  } catch (const CannotCapture& obstacle) {
    return Replayed{.unfit_ops = {obstacle.op}};
  }
  HostRun host(captured->host);
  std::ranges::copy(signature.image, host.state.image.begin());
  if (std::vector<int> failed = host.run(); !failed.empty())
    return Replayed{.unfit_ops = std::move(failed)};

  Core& core = engine.core();
  const Runtime::Lock lock = core.runtime().enter();
  SharedStorages buffers = std::move(signature.storages);
  Allocations allocations(buffers.size());
  for (int input = 0; input < inputs.size(); ++input)
    allocations[signature.storage_of[input]] = inputs[input].allocation();
  // It may write the inputs, and what it frees may be needed here.
  core.tape().flush(Flush::kAll);
  for (const uint64_t bytes : captured->new_buffers) {
    allocations.push_back(std::make_shared<Allocation>(engine, bytes));
    buffers.push_back(allocations.back()->storage);
  }
  prepare_buffers(core, *captured, buffers, host.state.upload);
  if (!can_hand_over(core, captured->handovers, buffers)) return std::nullopt;

  Tensors results;
  results.reserve(captured->results.size());
  for (const auto& [buffer, dtype, layout] : captured->results)
    results.emplace_back(allocations[buffer], dtype, layout);
  allocations.clear();
  host.commit();
  note_writes(*captured, buffers, host.state.image);
  hand_over(core, captured->handovers, buffers);
  core.runtime().stats().ops += captured->op_count;
  core.memory().set_resting(false);
  core.executor().enqueue({captured, &captured->executable}, std::move(buffers),
                          std::move(host.state.words));
  try {
    core.executor().drain();
  } catch (const Refusal&) {
    // The work will still take effect, so it must not fail. The next op tries again.
    return Replayed{.results = std::move(results)};
  }
  return Replayed{.results = std::move(results)};
}

}  // namespace

Replayed replay(Engine& engine, const Hash& ops, const Tensors& inputs, Body body) {
  const bool hands_over = !engine.switches().is_off("handover");
  std::optional<Replayed> replayed = try_replay(engine, ops, inputs, body, hands_over);
  return replayed ? std::move(*replayed) : try_replay(engine, ops, inputs, body, false).value();
}

}  // namespace anygpu
