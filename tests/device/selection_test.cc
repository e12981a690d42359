#include "device/selection.h"

#include <gtest/gtest.h>

#include "device/opencl/listing.h"
#include "device/vulkan/listing.h"
#include "support/devices.h"

namespace anygpu {
namespace {

constexpr Api kVulkan = Api::kVulkan, kOpenCl = Api::kOpenCl, kInterpreter = Api::kInterpreter;
constexpr DeviceKind kDiscrete = DeviceKind::kDiscrete, kIntegrated = DeviceKind::kIntegrated,
                     kSoftware = DeviceKind::kSoftware;

Candidate candidate(Api api, int index, const char* name, DeviceKind kind, const char* pci = "",
                    const char* uuid = "", const char* defect = "") {
  return {.info = {.name = name, .driver = "driver", .api = api, .kind = kind},
          .index = index,
          .uuid = uuid,
          .pci_address = pci,
          .defect = defect};
}

std::vector<Candidate> workstation() {
  return {
      candidate(kVulkan, 0, "Intel UHD 770", kIntegrated, "", "aa"),
      candidate(kVulkan, 1, "AMD Radeon RX 6600", kDiscrete, "0000:03:00.0", "bb"),
      candidate(kVulkan, 2, "Old Card", kDiscrete, "0000:05:00.0", "cc",
                "it lacks 64-bit integers"),
      candidate(kVulkan, 3, "llvmpipe", kSoftware),
      candidate(kOpenCl, 0, "Radeon RX 6600 (gfx1032)", kDiscrete, "0000:03:00.0", "dd"),
      candidate(kOpenCl, 1, "Instinct MI100", kDiscrete, "0000:04:00.0", "ee"),
      candidate(kOpenCl, 2, "Old Card", kDiscrete, "0000:05:00.0", "cc"),
      candidate(kOpenCl, 3, "Intel UHD 770", kIntegrated, "0000:00:02.0", "aa"),
      candidate(kOpenCl, 4, "pthread", kSoftware),
  };
}

std::string chosen(const Discovery& found) {
  std::vector<std::string> names;
  for (const int position : found.selected) names.push_back(selector(found.candidates[position]));
  return join(names, " ");
}

TEST(Selection, PrefersANativeDriverToDzn) {
  std::vector<Candidate> wsl = {
      candidate(kVulkan, 0, "Microsoft Direct3D12 (Intel Arc A770)", kDiscrete, "", "aa"),
      candidate(kVulkan, 1, "Microsoft Direct3D12 (AMD Radeon RX 6600)", kDiscrete, "", "bb"),
      candidate(kOpenCl, 0, "Intel Graphics [0x56a0]", kDiscrete, "0000:03:00.0", "cc")};
  wsl[0].info.driver = wsl[1].info.driver = "Dozen Mesa 25.0.7";
  wsl[0].info.architecture = wsl[2].info.architecture = Architecture::kIntel;
  wsl[1].info.architecture = Architecture::kRdna;
  const Discovery found = select_devices(wsl, "");
  EXPECT_EQ(chosen(found), "opencl:0 vulkan:1");
  EXPECT_EQ(found.reasons[0], "the same GPU as opencl:0");
  EXPECT_EQ(chosen(select_devices(wsl, "vulkan:0")), "vulkan:0");
}

TEST(Selection, FollowsTheRequest) {
  const std::pair<const char*, const char*> cases[] = {
      {"", "vulkan:1 opencl:1 opencl:2 vulkan:0"},
      {"  ", "vulkan:1 opencl:1 opencl:2 vulkan:0"},
      {"none", ""},
      {" NONE ", ""},
      {"vulkan", "vulkan:0"},
      {"OpenCL , Vulkan : 3", "opencl:0 vulkan:3"},
      {"opencl:4,opencl:4", "opencl:4 opencl:4"},
      {"rx 6600", "vulkan:1"},
      {"gfx1032,LLVM", "opencl:0 vulkan:3"},
      {"old card", "opencl:2"},
      {"6600", "vulkan:1"},
      {"0,1", "vulkan:1 opencl:1"},
      {"'3', \"0\"", "vulkan:0 vulkan:1"},
      {"GPU:1,/gpu:2,/device:XPU:0", "opencl:1 opencl:2 vulkan:1"},
      {"All", "vulkan:1 opencl:1 opencl:2 vulkan:0"},
      {"auto,opencl:4", "vulkan:1 opencl:1 opencl:2 vulkan:0 opencl:4"},
      {"-1", ""},
  };
  for (const auto& [request, wanted] : cases) {
    const Discovery found = select_devices(workstation(), request);
    EXPECT_EQ(chosen(found), wanted) << request;
    EXPECT_TRUE(found.problems.empty()) << request;
    for (int position = 0; position < found.candidates.size(); ++position) {
      const bool used = std::count(found.selected.begin(), found.selected.end(), position) > 0;
      EXPECT_EQ(found.reasons[position].empty(), used) << request << " " << position;
    }
  }
}

TEST(Selection, SaysWhyADeviceIsLeftOut) {
  const Discovery found = select_devices(workstation(), "");
  EXPECT_EQ(found.reasons[2], "it lacks 64-bit integers");
  EXPECT_EQ(found.reasons[3], "software device, used only when named: ANYGPU_DEVICES=vulkan:3");
  EXPECT_EQ(found.reasons[4], "the same GPU as vulkan:1");
  EXPECT_EQ(found.reasons[7], "the same GPU as vulkan:0");
}

TEST(Selection, QuotesAMistypedEntryAndKeepsTheOthers) {
  for (const std::string entry : {"Vulcan", "vulkan:9", "vulkan:", "vulkan:1x", "opencl:-1",
                                  "opencl:99999999999999999999", "cuda:0"}) {
    const Discovery found = select_devices(workstation(), entry + ",opencl");
    EXPECT_EQ(chosen(found), "opencl:0") << entry;
    ASSERT_EQ(found.problems.size(), 1) << entry;
    for (const std::string& part : {'"' + entry + '"', {"none"}, {"opencl:1 (Instinct MI100)"}}) {
      EXPECT_NE(found.problems[0].find(part), std::string::npos) << found.problems[0];
    }
  }
}

TEST(Selection, ADigitIsNoPartOfAName) {
  for (const std::string entry : {"7", "GPU:4", "gpu:x"}) {
    const Discovery found = select_devices(workstation(), entry);
    EXPECT_EQ(chosen(found), "");
    EXPECT_EQ(found.problems,
              std::vector{text(
                  "\"{}\" in ANYGPU_DEVICES is not a GPU's number. They run from 0 to 3.", entry)});
  }
  const Discovery software = select_devices({candidate(kVulkan, 0, "LLVM 15.0", kSoftware)}, "0");
  EXPECT_EQ(chosen(software), "");
  EXPECT_NE(software.problems.at(0).find("none is usable"), std::string::npos);
}

TEST(Selection, RefusesANamedDeviceWithADefect) {
  const Discovery found = select_devices(workstation(), "vulkan:2");
  EXPECT_EQ(chosen(found), "");
  ASSERT_EQ(found.problems.size(), 1);
  EXPECT_NE(found.problems[0].find("64-bit integers"), std::string::npos);
}

TEST(Selection, TellsGpusApartWithLittleToGoOn) {
  const Candidate card = candidate(kVulkan, 0, "Card", kDiscrete, "0000:03:00.0", "aa");
  Candidate anonymous = candidate(kOpenCl, 0, "Card", kDiscrete);
  EXPECT_EQ(chosen(select_devices({card, anonymous}, "")), "vulkan:0");
  EXPECT_EQ(chosen(select_devices({anonymous, candidate(kOpenCl, 1, "Card", kDiscrete)}, "")),
            "opencl:0 opencl:1");
  anonymous.info.architecture = Architecture::kIntel;
  EXPECT_EQ(chosen(select_devices({card, anonymous}, "")), "vulkan:0 opencl:0");
}

TEST(Selection, TakesADeviceThatOnlyCompiles) {
  Candidate null_device = candidate(kVulkan, 0, "Null hardware", kSoftware);
  null_device.info.compiles_only = true;
  EXPECT_EQ(chosen(select_devices({null_device}, "")), "vulkan:0");
}

TEST(Selection, LoadsOnlyTheApisThatItCanNeed) {
  const std::pair<const char*, const char*> cases[] = {
      {"", "Vulkan OpenCL "},       {"none", ""},
      {"vulkan:1", "Vulkan "},      {"OPENCL,none", "OpenCL "},
      {"radeon", "Vulkan OpenCL "}, {"interpreter", "interpreter "}};
  for (const auto& [request, wanted] : cases) {
    std::string loaded;
    for (const Api api : {kVulkan, kOpenCl, kInterpreter}) {
      if (may_select(request, api)) loaded += to_string(api) + " ";
    }
    EXPECT_EQ(loaded, wanted) << request;
  }
}

TEST(Switches, MakeADeviceOfAnyApiPoseAsAGpu) {
  for (const char* name : {"interpreter", "opencl"}) {
    const DeviceInfo plain = testing::open_device(name)->info();
    const DeviceInfo posing =
        testing::open_device(name, "architecture=gcn,float64=off,max_bindings=17")->info();
    EXPECT_EQ(posing.architecture, Architecture::kGcn) << name;
    EXPECT_EQ(posing.vector_lanes, 4) << name;
    EXPECT_EQ(posing.max_bindings, 17) << name;
    EXPECT_FALSE(posing.has_float64) << name;
    EXPECT_NE(posing.identity, plain.identity) << name;
  }
}

TEST(Switches, AMistakeInOneLeavesNoDevice) {
  const Discovery found = discover({.devices = "interpreter", .test = TestSwitches("fuson=off")});
  EXPECT_TRUE(found.selected.empty());
  ASSERT_EQ(found.problems.size(), 1);
  EXPECT_NE(found.problems[0].find("\"fuson\""), std::string::npos);
}

TEST(Listings, LeaveOutADeviceOnWhichSomeOpCouldNotRun) {
  const std::pair<const char*, const char*> cases[] = {
      {"max_bindings=16,max_group_size=128,max_shared_bytes=16384", ""},
      {"max_bindings=15", "it allows 15 buffers in a kernel, and 16 are needed"},
      {"max_group_size=64", "it allows 64 threads in a group, and 128 are needed"},
      {"max_shared_bytes=1024", "it allows 1024 bytes of shared memory, and 16384 are needed"}};
  for (const auto list : {list_vulkan_devices, list_opencl_devices}) {
    for (const auto& [switches, defect] : cases) {
      EXPECT_EQ(list(TestSwitches(switches)).candidates.at(0).defect, defect);
    }
  }
}

TEST(Listings, WindowsLimitFusionButNoSingleOp) {
  const DeviceInfo info =
      testing::open_device("vulkan", "addresses=off,max_descriptors=32,binding_limit=1048576")
          ->info();
  EXPECT_EQ(info.max_bindings, 31);
  EXPECT_EQ(info.max_fused_bindings, 8);
}

}  // namespace
}  // namespace anygpu
