#include "device/faulty_device.h"

#include <mutex>
#include <set>
#include <utility>

namespace anygpu {
namespace {

void spoil(const Download& download) {
  constexpr uint8_t kFlippedBits = 0x11;
  for (uint8_t& byte : std::span(static_cast<uint8_t*>(download.target), download.source.size)) {
    byte ^= kFlippedBits;
  }
}

class SpoilingCompletion final : public Completion {
 public:
  SpoilingCompletion(std::unique_ptr<Completion> completion, std::span<const Download> downloads)
      : completion_(std::move(completion)), downloads_(downloads.begin(), downloads.end()) {}

  void wait() override {
    if (completion_) completion_->wait();
    for (const Download& download : std::exchange(downloads_, {})) spoil(download);
  }

 private:
  std::unique_ptr<Completion> completion_;
  std::vector<Download> downloads_;
};

// Spoils the first download after each launch of a kernel that the fault names.
class FaultyDevice final : public Device {
 public:
  FaultyDevice(std::unique_ptr<Device> device, DeviceInfo info, std::string fault)
      : device_(std::move(device)), info_(std::move(info)), fault_(std::move(fault)) {}

  std::unique_ptr<Kernel> compile(const ir::Program& program, std::string_view binary) override {
    std::unique_ptr<Kernel> kernel = device_->compile(program, binary);
    const bool is_named = fault_ == "all" || fault_ == program.name ||
                          fault_ == text("{}:{}", program.name, program.group_size) ||
                          (fault_ == "half" && program.uses(ir::Op::kFloatToHalf)) ||
                          (fault_ == "shuffles" && program.uses(ir::Op::kShuffle));
    const std::scoped_lock lock(mutex_);
    faulty_.erase(kernel.get());  // An earlier kernel may have had this address.
    if (is_named) faulty_.insert(kernel.get());
    return kernel;
  }

  void launch(const Launch& launch) override {
    spoils_ |= is_faulty(launch.kernel);
    device_->launch(launch);
  }

  void download(const Region& source, void* target) override {
    device_->download(source, target);
    if (std::exchange(spoils_, false)) spoil({source, target});
  }

  std::unique_ptr<Completion> start_downloads(std::span<const Download> downloads) override {
    std::unique_ptr<Completion> completion = device_->start_downloads(downloads);
    if (downloads.empty() || !std::exchange(spoils_, false)) return completion;
    return std::make_unique<SpoilingCompletion>(std::move(completion), downloads);
  }

  const DeviceInfo& info() const override { return info_; }
  std::unique_ptr<Buffer> allocate(uint64_t bytes) override { return device_->allocate(bytes); }
  std::optional<uint64_t> available_memory() override { return device_->available_memory(); }
  void upload(const Region& target, const void* source) override {
    device_->upload(target, source);
  }
  void submit() override { device_->submit(); }
  void finish() override { device_->finish(); }
  std::unique_ptr<Completion> backlog(uint64_t upload_bytes) override {
    return device_->backlog(upload_bytes);
  }
  uint64_t submissions() const override { return device_->submissions(); }
  bool time_into(Timeline* timeline) override { return device_->time_into(timeline); }

 private:
  bool is_faulty(const Kernel* kernel) {
    const std::scoped_lock lock(mutex_);
    return faulty_.contains(kernel);
  }

  std::unique_ptr<Device> device_;
  DeviceInfo info_;
  std::string fault_;
  std::mutex mutex_;  // For faulty_, since compile() runs beside other calls.
  std::set<const Kernel*> faulty_;
  bool spoils_ = false;
};

}  // namespace

void apply_wrong_numbers(const TestSwitches& switches, Candidate& candidate) {
  const std::string fault = switches.get("wrong");
  if (fault.empty()) return;
  candidate.info.identity += " wrong=" + fault;
  candidate.open = [open = candidate.open, info = candidate.info, fault] {
    return std::make_unique<FaultyDevice>(open(), info, fault);
  };
}

}  // namespace anygpu
