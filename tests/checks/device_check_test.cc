#include "checks/device_check.h"

#include "checks/examiner.h"
#include "checks/selftest.h"
#include "ops/matmul/matmul.h"
#include "ops/product_support.h"
#include "support/folders.h"

namespace anygpu::testing {
namespace {

class DeviceCheck : public WithFolder {
 protected:
  std::unique_ptr<Engine> open(const std::string& device, const std::string& switches) {
    settings_ = {.devices = device, .cache_dir = folder_, .test = TestSwitches(switches)};
    const Discovery found = discover(settings_);
    Candidate candidate = found.candidates.at(found.selected.at(0));
    candidate.open = [this, open = candidate.open] {
      ++openings_;
      if (is_full_) fail(Code::kResourceExhausted, "the GPU is full");
      return open();
    };
    return open_checked_engine(candidate, settings_);
  }

  Settings settings_;
  int openings_ = 0;
  bool is_full_ = false;
};

TEST_F(DeviceCheck, RunsOnceAndLeavesNoTrace) {
  const auto engine = open("vulkan", "check=on");
  EXPECT_NO_THROW(engine->check());
  EXPECT_TRUE(engine->tuning().switched_off.empty());
  const Stats stats = engine->stats();
  EXPECT_EQ(stats.ops + stats.launches + stats.kernels_compiled + stats.peak_bytes, 0);
  EXPECT_EQ(openings_, 2);
  open("vulkan", "check=on");
  EXPECT_EQ(openings_, 3);
}

TEST_F(DeviceCheck, RefusesADeviceThatGivesWrongNumbers) {
  const std::pair<const char*, const char*> cases[] = {
      {"opencl", "wrong=all"}, {"vulkan", "wrong=reduce"}, {"vulkan", "wrong=matmul,check=on"}};
  for (const auto& [device, switches] : cases) {
    const auto engine = open(device, switches);
    EXPECT_THROW(floats(*engine, {999}, pattern(999)), Error) << switches;
    Discovery later = discover(settings_);
    leave_out_refused(later, settings_);
    EXPECT_TRUE(later.selected.empty()) << switches;
  }
}

TEST_F(DeviceCheck, SwitchesOffAWrongTileAndUsesAnother) {
  const auto product = [](Engine& engine) {
    const Tensor a = floats(engine, {128, 128}, small_numbers({128, 128}, 1));
    return matmul(a, a).to_vector<float>();
  };
  const std::vector<float> right = product(*open("vulkan", "check=off"));
  EXPECT_NE(product(*open("vulkan", "wrong=matmul:64,check=off")), right);
  const auto engine = open("vulkan", "wrong=matmul:64,check=on");
  EXPECT_EQ(engine->tuning().switched_off.size(), 1);
  EXPECT_EQ(product(*engine), right);
}

TEST_F(DeviceCheck, SwitchesOffAWrongInstructionAndUsesPortableCode) {
  for (const std::string feature : {"half", "shuffles"}) {
    const auto engine =
        open("interpreter", "architecture=rdna,half=on,subgroup=8,wrong=" + feature);
    EXPECT_EQ(engine->tuning().switched_off, decltype(Tuning::switched_off){feature});
    EXPECT_EQ(engine->info().features.converts_half, feature != "half");
    for (const char* name : {"float16 rounding", "scalar float16 rounding", "sum of each row"})
      EXPECT_EQ(run_check(*engine, check_named(name)).failure, "") << feature;
  }
}

TEST_F(DeviceCheck, SwitchesOffAWrongCooperativeTile) {
  const auto engine = open("interpreter", "subgroup=32,wrong=matmul:256,check=on");
  // The check of int8 has as many threads.
  EXPECT_EQ(engine->tuning().switched_off,
            (decltype(Tuning::switched_off){"int8_matrices", "matrix-wide"}));
}

TEST_F(DeviceCheck, SwitchesOffAWrongKernelAndUsesItsPlainForm) {
  const char* const cases[][3] = {{"recurrent_step", "fused_cells", "recurrent step"},
                                  {"matrix_vector", "matrix_vector", "vectors by matrix"}};
  for (const auto& [kernel, path, check] : cases) {
    const auto engine = open("interpreter", text("architecture=rdna,check=on,wrong={}", kernel));
    EXPECT_EQ(engine->tuning().switched_off, decltype(Tuning::switched_off){path});
    EXPECT_EQ(run_check(*engine, check_named(check)).failure, "") << path;
  }
}

TEST_F(DeviceCheck, ChecksTheDotTilesOnSubnormals) {
  const auto engine = open("interpreter", "dot2=on,wrong=matmul:256,check=on");
  EXPECT_EQ(engine->tuning().switched_off.size(), 3);
  EXPECT_TRUE(open("interpreter", "dot2=on,check=on")->tuning().switched_off.empty());
}

TEST_F(DeviceCheck, TheSelftestGoesWithoutATuningThatIsSwitchedOff) {
  const DeviceInfo device = open("interpreter", "check=off")->info();
  store_record(folder_, device, {.device = "tuned", .tuning = {.speeds = {{"small", 2}}}});
  for (const std::string switches : {"tuning=on", "tuning=off"}) {
    settings_.test = TestSwitches(switches);
    Examiner examiner(discover(settings_).candidates.at(0), settings_);
    EXPECT_EQ(examiner.engine().tuning().speeds.empty(), switches == "tuning=off");
  }
}

TEST_F(DeviceCheck, StoresNoVerdictWhenItCannotRun) {
  EXPECT_THROW(open("vulkan", "fail=vkQueueSubmit:1:-4"), Error);
  is_full_ = true;
  EXPECT_THROW(open("vulkan", ""), Error);
  EXPECT_TRUE(std::filesystem::is_empty(to_path(folder_)));
}

}  // namespace
}  // namespace anygpu::testing
