#include "engine/capture/capture.h"

#include "engine/core.h"

namespace anygpu {
namespace {

using Range = HostProgram::Range;
using To = HostProgram::Copy::To;

// Returns where the content starts.
size_t append_aligned(std::vector<std::byte>& block, std::span<const std::byte> content,
                      int64_t alignment = sizeof(uint64_t)) {
  const size_t offset = round_up(std::ssize(block), alignment);
  block.resize(offset);
  block.insert(block.end(), content.begin(), content.end());
  return offset;
}

class Capture final : public Recorder {
 public:
  Capture(Core& core, const Signature& signature) : core_(core), signature_(signature) {
    host_.initial.image = signature.image;
  }

  // From now on its content on the host differs from run to run.
  void set_varying(const Storage& storage, size_t offset) { tracked_[&storage].image = offset; }
  Captured finish(const Allocations& inputs, const Tensors& results,
                  const std::vector<int>& weights);

  void begin_op() override { ++op_count_; }
  void charge(const Storage& storage) override {
    require_one_allocation(core_.runtime(), storage.bytes);
  }
  void note_death(const Storage& /*storage*/) override {}
  void release(const Storage& storage) override { tracked_.erase(&storage); }

  void record(Operation operation) override {
    if (core_.is_for_host(operation)) return evaluate(operation);
    if (core_.needs_fallback(operation.node)) give_up();
    add_node(std::move(operation));
  }

  void write(Storage& storage, uint64_t offset, uint64_t bytes, const void* data) override {
    const bool is_constant = storage.on_host && !tracked_[&storage].image;
    if (!is_constant && !storage.is_unset() && bytes < storage.bytes) give_up();
    storage.host.resize(storage.bytes);
    std::memcpy(storage.host.data() + offset, data, bytes);
    storage.note_host_write();
    tracked_[&storage].image.reset();
  }

  void read(Storage& storage, uint64_t offset, uint64_t bytes, void* data) override {
    if (!storage.on_host) give_up();
    const std::byte* content = storage.host.data() + offset;
    std::memcpy(data, content, bytes);
    if (const std::optional<size_t> image = tracked_[&storage].image) {
      host_.steps.emplace_back(
          HostProgram::Expect{{*image + offset, bytes}, {content, content + bytes}, op_count_ - 1});
    }
  }

  void write_and_advance(Storage& storage, uint64_t offset, const SharedCounter& counter,
                         uint64_t amount) override {
    if (!storage.on_host) give_up();
    const uint64_t next = counter->load();
    std::memcpy(storage.host.data() + offset, &next, sizeof(next));
    storage.note_host_write();
    set_varying(storage, range_of(storage).offset);
    host_.steps.emplace_back(
        HostProgram::Advance{counter, amount, range_of(storage).offset + offset});
  }

 private:
  struct Tracked {
    // The graph's value that holds the content while the device has the newest.
    int value = kNoValue;
    // While the host has the newest: the uploaded copy, which no node writes, and its version.
    int mirror = kNoValue;
    uint64_t mirrored_version = 0;
    // Where the image has the host's content. Nothing if that is the same in every run.
    std::optional<size_t> image;
  };

  [[noreturn]] void give_up() const { throw CannotCapture{op_count_ - 1}; }

  // Content that is the same in every run gets a place of its own each time.
  Range range_of(Storage& storage) {
    const std::optional<size_t> image = tracked_[&storage].image;
    storage.host.resize(storage.bytes);
    return {image ? *image : append_aligned(host_.initial.image, storage.host), storage.bytes};
  }

  int add_value(uint64_t bytes) {
    graph_.values.push_back({.bytes = bytes, .is_temporary = true});
    return static_cast<int>(graph_.values.size()) - 1;
  }

  int own_value(const Storage& storage) {
    int& value = tracked_[&storage].value;
    if (value == kNoValue) value = add_value(storage.bytes);
    return value;
  }

  void evaluate(const Operation& operation);
  int mirror_of(Storage& storage);
  void copy_from_mirror(Storage& storage);
  void add_node(Operation operation);
  std::vector<int> values_of_weights(const Allocations& inputs, const std::vector<int>& weights);
  void compile(std::vector<Place> places, int buffer_count, const std::vector<int>& weights,
               Captured& captured);

  Core& core_;
  const Signature& signature_;
  std::unordered_map<const Storage*, Tracked> tracked_;
  Graph graph_;
  HostProgram host_;
  // Each mirror's value, and its place in the upload.
  std::vector<std::pair<int, size_t>> mirrors_;
  // As in SplittableGraph.
  std::vector<int> constants_;
  std::vector<int> varying_nodes_;
  int op_count_ = 0;
};

void Capture::evaluate(const Operation& operation) {
  const Node& node = operation.node;
  const auto varies = [&](const View& view) {
    return tracked_[&operation.storage(view)].image.has_value();
  };
  bool is_varying = false;
  node.for_each_read([&](const Operand& operand) { is_varying |= varies(operand.view); });
  for (const View& output : node.outputs)
    is_varying |= !operation.replaces(output) && varies(output);

  const HostCall call = core_.host_compiler().compile(operation);
  if (is_varying) {
    for (const View& output : node.outputs)
      set_varying(operation.storage(output), range_of(operation.storage(output)).offset);
    HostProgram::Evaluate step{call};
    for (const int value : call.bindings)
      step.bindings.push_back(range_of(*operation.values[value].storage));
    host_.steps.emplace_back(std::move(step));
  } else {
    for (const View& output : node.outputs) tracked_[&operation.storage(output)].image.reset();
  }
  call.run(operation);
}

int Capture::mirror_of(Storage& storage) {
  Tracked& tracked = tracked_[&storage];
  if (tracked.mirror != kNoValue && tracked.mirrored_version == storage.version)
    return tracked.mirror;
  tracked.mirror = add_value(storage.bytes);
  tracked.mirrored_version = storage.version;
  const size_t offset = append_aligned(host_.initial.upload, storage.host, kRegionAlignment);
  mirrors_.emplace_back(tracked.mirror, offset);
  if (tracked.image) {
    host_.steps.emplace_back(HostProgram::Copy{range_of(storage), To::kUpload, offset});
  } else {
    constants_.push_back(tracked.mirror);
  }
  return tracked.mirror;
}

void Capture::copy_from_mirror(Storage& storage) {
  DType type = DType::kUInt32;
  while (storage.bytes % size_of(type) != 0) type = unsigned_of_size(size_of(type) / 2);
  const int64_t count = static_cast<int64_t>(storage.bytes) / size_of(type);
  const Layout all = Layout::dense({count}).collapsed();
  const Operand source{Operand::Kind::kLoad, {mirror_of(storage), type, all}};
  graph_.nodes.push_back({.count = count,
                          .steps = {copy_step(source)},
                          .outputs = {{own_value(storage), type, all}},
                          .narrow_reach = core_.narrow_reach()});
}

void Capture::add_node(Operation operation) {
  Node& node = operation.node;
  std::vector<uint32_t>& words = host_.initial.words;
  const int first_word = static_cast<int>(words.size());
  bool is_varying = false;
  pass_known_scalars(operation, [&](const View& view, int word) {
    const std::optional<size_t> image = tracked_[&operation.storage(view)].image;
    if (!image) return;
    is_varying = true;
    const Range element{*image + view.first_byte(), static_cast<size_t>(size_of(view.dtype))};
    host_.steps.emplace_back(
        HostProgram::Copy{element, To::kWords, (first_word + word) * sizeof(uint32_t)});
  });
  core_.check_limits(node);
  words.insert(words.end(), operation.words.begin(), operation.words.end());

  ValueList values(static_cast<int>(operation.values.size()), kNoValue);
  for (const View& output : node.outputs) {
    Storage& storage = operation.storage(output);
    if (values[output.value] != kNoValue) continue;
    bool is_read = false;
    node.for_each_read([&](const Operand& read) { is_read |= read.view.value == output.value; });
    if (storage.on_host && (is_read || !operation.replaces(output))) copy_from_mirror(storage);
    values[output.value] = own_value(storage);
    tracked_[&storage].image.reset();
  }
  node.for_each_read([&](const Operand& operand) {
    Storage& storage = operation.storage(operand.view);
    int& value = values[operand.view.value];
    if (value == kNoValue) value = storage.on_host ? mirror_of(storage) : own_value(storage);
  });
  operation.note_device_writes();
  node.renumber(values, first_word);
  if (is_varying) varying_nodes_.push_back(static_cast<int>(graph_.nodes.size()));
  graph_.nodes.push_back(std::move(node));
}

// `weights` are positions among the signature's inputs. Gives the values of those that only nodes
// read.
std::vector<int> Capture::values_of_weights(const Allocations& inputs,
                                            const std::vector<int>& weights) {
  std::vector<bool> is_weight(inputs.size());
  for (const int position : weights) is_weight[signature_.storage_of[position]] = true;
  std::vector<int> values;
  for (int buffer = 0; buffer < inputs.size(); ++buffer) {
    const Storage& storage = *inputs[buffer]->storage;
    const int value = tracked_[&storage].value;
    // A learning rate or a loss scale is no reason to plan a training step again.
    const bool is_scalar = storage.bytes <= sizeof(double);
    if (is_weight[buffer] && !is_scalar && storage.version == 0 && value != kNoValue)
      values.push_back(value);
  }
  return values;
}

void Capture::compile(std::vector<Place> places, int buffer_count, const std::vector<int>& weights,
                      Captured& captured) {
  const bool may_split = !weights.empty() && !core_.runtime().switches().is_off("derived_weights");
  SplittableGraph whole{may_split ? graph_ : Graph(), std::move(constants_),
                        std::move(varying_nodes_)};
  const Plan planned = plan_capture(core_, std::move(graph_));
  captured.schedule = compile_schedule(core_, planned, places, buffer_count, signature_.storages);
  if (!may_split) return;
  for (int value = 0; value < places.size(); ++value)
    whole.is_stored.push_back(planned.layout.places[value].buffer != Place::kNowhere);
  captured.derived =
      DerivedWeights::create(core_, std::move(whole), weights, std::move(places), buffer_count);
}

Captured Capture::finish(const Allocations& inputs, const Tensors& results,
                         const std::vector<int>& weights) {
  Captured captured{.op_count = op_count_};
  SharedStorages buffers;
  for (const auto& input : inputs) number_storage(buffers, input->storage);
  for (const Tensor& result : results) {
    captured.results.push_back(
        {number_storage(buffers, result.allocation()->storage), result.dtype(), result.layout()});
  }
  std::vector<Place> places(graph_.values.size());
  const auto place = [&](int value, Place where, bool escapes) {
    graph_.values[value].is_temporary = false;
    graph_.values[value].escapes = escapes;
    places[value] = where;
  };
  for (int buffer = 0; buffer < buffers.size(); ++buffer) {
    Storage& storage = *buffers[buffer];
    if (buffer >= inputs.size()) captured.new_buffers.push_back(storage.bytes);
    const int value = tracked_[&storage].value;
    if (value != kNoValue) place(value, {buffer}, storage.on_device);
    if (storage.version == 0) continue;
    captured.writes.push_back({buffer, storage.written_as});
    if (storage.on_host) captured.writes.back().host_offset = range_of(storage).offset;
  }
  const auto next_buffer = [&] {
    return static_cast<int>(inputs.size() + captured.new_buffers.size());
  };
  if (!mirrors_.empty()) {
    captured.upload_buffer = next_buffer();
    captured.new_buffers.push_back(host_.initial.upload.size());
    for (const auto& [value, offset] : mirrors_)
      place(value, {captured.upload_buffer, offset}, false);
  }
  if (signature_.hands_over) {
    captured.handovers =
        plan_handovers(graph_, places, static_cast<int>(inputs.size()), captured.new_buffers);
  }

  compile(std::move(places), next_buffer(), values_of_weights(inputs, weights), captured);
  captured.host = std::move(host_);
  return captured;
}

}  // namespace

Signature::Signature(Engine& engine, const Hash& ops, const Tensors& inputs) {
  Hasher hasher;
  hasher.add(ops);
  storages.reserve(inputs.size());
  storage_of.reserve(inputs.size());
  known.reserve(inputs.size());
  const Runtime::Lock lock = engine.core().runtime().enter();
  for (const Tensor& input : inputs) {
    require(&input.engine() == &engine, "anygpu: one op was given tensors of two devices");
    const Storage& storage = *input.allocation()->storage;
    storage_of.push_back(number_storage(storages, input.allocation()->storage));
    hasher.add(storage_of.back(), input.dtype(), input.layout());
    if (storages.size() == known.size()) continue;
    // A float that the host knows, such as a metric after its reset, would need a plan of its own.
    const bool is_known =
        storage.on_host && storage.bytes <= kSmallBytes && is_integral(input.dtype());
    known.push_back(is_known ? std::optional(append_aligned(image, storage.host)) : std::nullopt);
    hasher.add(2 * storage.bytes + is_known);
  }
  key = hasher.finish();
}

Captured capture(Engine& engine, const Signature& signature, const Tensors& inputs, Body body,
                 const std::vector<int>& weights) {
  Capture recorder(engine.core(), signature);
  Engine capturing(engine, recorder);
  Allocations allocations;
  for (int index = 0; index < signature.storages.size(); ++index) {
    allocations.push_back(
        std::make_shared<Allocation>(capturing, signature.storages[index]->bytes));
    Storage& storage = *allocations.back()->storage;
    const std::optional<size_t> known = signature.known[index];
    storage.on_host = known.has_value();
    storage.on_device = !known;
    if (!known) continue;
    const std::byte* content = signature.image.data() + *known;
    storage.host.assign(content, content + storage.bytes);
    recorder.set_varying(storage, *known);
  }
  Tensors placeholders;
  for (int index = 0; index < inputs.size(); ++index) {
    placeholders.emplace_back(allocations[signature.storage_of[index]], inputs[index].dtype(),
                              inputs[index].layout());
  }
  return recorder.finish(allocations, body(capturing, placeholders), weights);
}

}  // namespace anygpu
