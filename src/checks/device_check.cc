#include "checks/device_check.h"

#include "base/error.h"
#include "checks/examiner.h"
#include "checks/selftest.h"
#include "kernels/matmul/tiles.h"

namespace anygpu {
namespace {

// Of the selftest: float and 64-bit arithmetic, narrow stores, shared memory and barriers.
constexpr const char* kBasicChecks[] = {"map", "integer map", "sum of each row"};

// The kernels that have a plain form, and the check of each.
constexpr std::pair<const char*, const char*> kFastPathChecks[] = {
    {"attention", "flash attention's gradients"},
    {"fused_cells", "recurrent step"},
    {"fused_winograd", "Winograd convolution in one kernel"},
    {"int8_matrices", "int8 matmul"},
    {"matrix_vector", "vectors by matrix"}};

// What is wrong with a kernel that anygpu can do without, or nothing.
std::string failure_of(Examiner& examiner, const Check& check) {
  try {
    return examiner.run(check).failure;
  } catch (const Error& error) {
    // Only a kernel that the driver cannot compile will fail again for certain.
    if (error.code() != Code::kInternal) throw;
    return error.what();
  }
}

void check_fast_path(Examiner& examiner, const char* path, const char* check,
                     DeviceRecord& record) {
  const std::string failure = failure_of(examiner, check_named(check));
  if (failure.empty()) return;
  log_message(LogLevel::kWarning, "switching off the fast path \"{}\" on {}: {}", path,
              record.device, failure);
  record.tuning.switched_off.insert(path);
}

bool skips_check(const DeviceInfo& device, const Settings& settings) {
  return device.compiles_only || settings.test.is_off("check");
}

}  // namespace

DeviceRecord check_device(const Candidate& candidate, const Settings& settings, bool checks_tiles) {
  const DeviceInfo& device = candidate.info;
  DeviceRecord record{.device = text("{} ({}, {})", device.name, device.api, device.driver)};
  // No memory limit, and no cache, whose hits would show in the user's statistics.
  const Settings plain{.test = settings.test};
  std::optional<Examiner> examiner(std::in_place, candidate, plain);
  for (const char* check : {"float16 rounding", "scalar float16 rounding"}) {
    if (device.features.converts_half && !record.tuning.switched_off.contains("half"))
      check_fast_path(*examiner, "half", check, record);
  }
  if (device.features.subgroup_size > 0)
    check_fast_path(*examiner, "shuffles", "sum of each row", record);
  if (!record.tuning.switched_off.empty())
    examiner.emplace(candidate, plain).engine().set_tuning(record.tuning);
  for (const char* check : kBasicChecks) {
    const std::string failure = examiner->run(check_named(check)).failure;
    if (failure.empty()) continue;
    record.defect = text("in the check \"{}\", {}", check, failure);
    return record;
  }
  if (!checks_tiles) return record;
  // float16 can use every tile that float32 can, and the cooperative ones.
  for (const Tile* tile : usable_tiles(DType::kFloat16, device)) {
    const std::string failure = failure_of(*examiner, tile_check(*tile));
    if (!failure.empty()) switch_off_tile(record, device, tile->name, failure);
  }
  for (const auto& [path, check] : kFastPathChecks) {
    if (record.defect.empty() && applies_to(check, examiner->engine()))
      check_fast_path(*examiner, path, check, record);
  }
  return record;
}

void switch_off_tile(DeviceRecord& record, const DeviceInfo& device, const std::string& tile,
                     const std::string& failure) {
  log_message(LogLevel::kWarning, "switching off the tile \"{}\" on {}: {}", tile, record.device,
              failure);
  record.tuning.switched_off.insert(tile);
  for (const Tile* other : usable_tiles(DType::kFloat32, device)) {
    if (!record.tuning.switched_off.contains(other->name)) return;
  }
  record.defect = text("in a matrix product with any tile, {}", failure);
}

std::string refusal(const DeviceRecord& record) {
  return text(
      "{} gives wrong numbers, and is not used: {}.\nUpdate its driver, or choose its other API "
      "with ANYGPU_DEVICES. To have it checked again, run `anygpu cache clear`.",
      record.device, record.defect);
}

void leave_out_refused(Discovery& found, const Settings& settings) {
  std::erase_if(found.selected, [&](int position) {
    const DeviceInfo& device = found.candidates[position].info;
    if (skips_check(device, settings)) return false;
    const std::optional<DeviceRecord> record = load_record(settings.cache_dir, device);
    if (!record || record->defect.empty()) return false;
    log_message(LogLevel::kError, "{}", refusal(*record));
    found.reasons[position] = "it gave wrong numbers";
    return true;
  });
}

std::unique_ptr<Engine> open_checked_engine(const Candidate& candidate, const Settings& settings,
                                            const std::string& label) {
  const DeviceInfo& device = candidate.info;
  if (skips_check(device, settings)) {
    return std::make_unique<Engine>(candidate.open(), settings, label);
  }
  std::optional<DeviceRecord> record = load_record(settings.cache_dir, device);
  if (!record) {
    // Software drivers take seconds to compile each tile, and the project's tests run on them.
    const bool checks_tiles = device.kind != DeviceKind::kSoftware || settings.test.is_on("check");
    log_message(LogLevel::kDebug, "checking {}", device.name);
    record = check_device(candidate, settings, checks_tiles);
    store_record(settings.cache_dir, device, *record);
  }
  auto engine = std::make_unique<Engine>(candidate.open(), settings, label);
  engine->set_tuning(record->tuning);
  if (!record->defect.empty()) engine->stop({Code::kUnavailable, "anygpu: " + refusal(*record)});
  return engine;
}

}  // namespace anygpu
