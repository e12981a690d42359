#include "base/settings.h"

#include <algorithm>
#include <array>
#include <cctype>
#include <charconv>
#include <cmath>

#include "base/os/environment.h"
#include "base/os/system.h"
#include "base/path.h"
#include "base/setting_names.h"

namespace anygpu {
namespace {

// Less could round to no bytes at all.
constexpr double kLeastPercent = 1e-6;

// Memory is sold in powers of two, so "4G", "4GB", "4Gi" and "4GiB" all mean the same.
std::optional<MemoryLimit> parse_memory_limit(std::string_view value) {
  double amount = 0;
  const char* end = value.data() + value.size();
  const auto parsed = std::from_chars(value.data(), end, amount, std::chars_format::fixed);
  if (parsed.ec != std::errc() || !(amount > 0)) return std::nullopt;
  const std::string unit = lowercase(trim({parsed.ptr, static_cast<size_t>(end - parsed.ptr)}));
  const bool is_share = unit == "%" && amount >= kLeastPercent && amount <= 100;
  if (is_share) return MemoryLimit{.share = amount / 100};
  // As in per_process_gpu_memory_fraction. A larger number without a unit could be any size.
  if (unit.empty() && amount < 1 && amount >= kLeastPercent / 100)
    return MemoryLimit{.share = amount};
  int shift = 0;
  for (const std::string prefix : {"k", "m", "g", "t"}) {
    const double bytes = std::ldexp(amount, shift += 10);
    const bool named =
        unit == prefix || unit == prefix + "b" || unit == prefix + "i" || unit == prefix + "ib";
    if (named && bytes >= 1 && bytes < 0x1p63) return MemoryLimit{static_cast<uint64_t>(bytes)};
  }
  return std::nullopt;
}

std::optional<LogLevel> parse_log_level(std::string_view value) {
  constexpr std::array kNames{"error", "warning", "info", "debug"};
  const auto* const found = std::find(kNames.begin(), kNames.end(), lowercase(value));
  if (found == kNames.end()) return std::nullopt;
  return static_cast<LogLevel>(found - kNames.begin());
}

// Job files and container options reach us without a shell, so this does a shell's part: a leading
// tilde, $NAME and ${NAME}. Gives the name of a variable that is not set through `unset`.
std::string expand(std::string_view typed, const Environment& environment, std::string& unset) {
  const auto is_in_name = [](char letter) {
    return std::isalnum(static_cast<unsigned char>(letter)) != 0 || letter == '_';
  };
  const std::string path =
      expand_native_variables(!typed.empty() && *to_path(typed).begin() == "~"
                                  ? text("${}{}", this_system().home_variable, typed.substr(1))
                                  : std::string(typed));
  std::string result;
  for (auto at = path.begin(); at != path.end();) {
    const bool has_brace = *at == '$' && at + 1 != path.end() && at[1] == '{';
    const auto begin = at + (has_brace ? 2 : 1),
               end = *at == '$' ? std::find_if_not(begin, path.end(), is_in_name) : begin;
    if (begin == end || (has_brace && (end == path.end() || *end != '}'))) {
      result += *at++;
      continue;
    }
    const auto variable = environment.find(std::string(begin, end));
    if (variable == environment.end() || trim(variable->second).empty()) {
      unset.assign(begin, end);
      return "";
    }
    result += trim(variable->second);
    at = end + (has_brace ? 1 : 0);
  }
  return result;
}

// What ANYGPU_DISABLE can name, and the switch that turns each off. docs/troubleshooting.md says
// what they are.
constexpr std::pair<std::string_view, std::string_view> kFastPaths[] = {
    {"addresses", "addresses=off"},
    {"attention", "attention=off"},
    {"clusters", "clusters=off"},
    {"command_reuse", "command_reuse=off"},
    {"derived_weights", "derived_weights=off"},
    {"dot2", "dot2=off"},
    {"epilogue_sums", "epilogue_sums=off"},
    {"fused_cells", "fused_cells=off"},
    {"fused_winograd", "fused_winograd=off"},
    {"fusion", "fusion=off"},
    {"half", "half=off"},
    {"handover", "handover=off"},
    {"horizontal_fusion", "horizontal_fusion=off"},
    {"matrices", "matrices=off"},
    {"matrix_vector", "matrix_vector=off"},
    {"named_variables", "named_variables=off"},
    {"narrow_storage", "narrow_storage=off"},
    {"plan_cache", "plan_cache=off"},
    {"push_descriptors", "push_descriptors=off"},
    {"recompute", "recompute=off"},
    {"shuffles", "shuffles=off"},
    {"split_k", "splits=1"},
    {"thin_conv", "thin_conv=off"},
    {"tuning", "tuning=off"},
    {"winograd", "winograd=off"},
};

std::vector<std::string> split_names(std::string list) {
  std::ranges::replace_if(
      list, [](char letter) { return letter == ' ' || letter == ';'; }, ',');
  return split(list, ',');
}

// Returns the switches for a value of ANYGPU_DISABLE.
std::string parse_disabled(const std::string& list, std::vector<std::string>& problems) {
  std::vector<std::string> typed = split_names(list), valid, disabled, switches;
  std::vector<std::string> names;
  for (const std::string& entry : typed) {
    std::ranges::replace(names.emplace_back(lowercase(unquote(entry))), '-', '_');
  }
  for (const auto& [name, off] : kFastPaths) {
    valid.emplace_back(name);
    if (std::ranges::count(names, name) + std::ranges::count(names, "all") == 0) continue;
    disabled.emplace_back(name);
    switches.emplace_back(off);
  }
  for (size_t i = 0; i < names.size(); ++i) {
    if (names[i] == "all" || names[i] == "none" || std::ranges::count(valid, names[i]) > 0)
      continue;
    problems.push_back(text(
        "\"{}\" in ANYGPU_DISABLE is no fast path and is ignored. Valid: {}, all. To switch anygpu "
        "off, set ANYGPU_DEVICES=none.",
        typed[i], join(valid, ", ")));
  }
  if (!disabled.empty()) switches.push_back("disabled=" + join(disabled, "+"));
  return join(switches, ",");
}

}  // namespace

uint64_t MemoryLimit::of(uint64_t device_bytes) const {
  if (share >= 1) return device_bytes;
  if (share > 0) return static_cast<uint64_t>(share * static_cast<double>(device_bytes));
  return std::min(bytes, device_bytes);
}

Settings parse_settings(const Environment& environment) {
  Settings result;
  const auto get = [&](const std::string& name) {
    const auto found = environment.find(name);
    return found == environment.end() ? "" : std::string(trim(found->second));
  };
  const auto get_words = [&](const std::string& name) { return std::string(unquote(get(name))); };
  const auto get_path = [&](const std::string& name) {
    std::string unset;
    std::string path = expand(get_words(name), environment, unset);
    if (!unset.empty()) {
      result.problems.push_back(
          text("{}=\"{}\" is ignored, since the variable {} is not set.", name, get(name), unset));
    }
    return path;
  };
  const auto reject = [&](const std::string& name, const char* valid) {
    result.problems.push_back(
        text("{}=\"{}\" is not understood and is ignored. Valid: {}.", name, get(name), valid));
  };

  result.devices = get_words("ANYGPU_DEVICES");
  if (lowercase(result.devices) == "auto") result.devices.clear();
  result.log_file = get_path("ANYGPU_LOG_FILE");
  result.test = TestSwitches(get("ANYGPU_TEST") + "," +
                             parse_disabled(get_words("ANYGPU_DISABLE"), result.problems));

  if (const std::string limit = get_words("ANYGPU_MEMORY_LIMIT"); !limit.empty()) {
    result.memory_limit = parse_memory_limit(limit);
    if (!result.memory_limit) {
      reject("ANYGPU_MEMORY_LIMIT",
             "a size with its unit (4G, 4GiB, 512 MB) or a share (50%, 0.5)");
    }
  }
  if (const std::string name = get_words("ANYGPU_LOG"); !name.empty()) {
    const std::optional<LogLevel> level = parse_log_level(name);
    result.log_level = level.value_or(result.log_level);
    if (!level) reject("ANYGPU_LOG", "error, warning, info, debug");
  }
  for (const std::string& topic : split_names(get_words("ANYGPU_DEBUG"))) {
    const std::string name = lowercase(unquote(topic));
    result.prints_plans |= name == "plans" || name == "all";
    result.prints_kernels |= name == "kernels" || name == "all";
    if (name != "plans" && name != "kernels" && name != "all" && name != "none")
      reject("ANYGPU_DEBUG", "plans, kernels, all");
  }

  result.cache_dir = get_path("ANYGPU_CACHE_DIR");
  if (result.cache_dir.empty()) result.cache_dir = default_cache_folder(environment);

  std::vector<std::string> known;
  for (const SettingName& setting : kSettingNames) known.emplace_back(setting.name);
  for (const auto& [name, value] : environment) {
    if (!name.starts_with("ANYGPU_") || name.starts_with("ANYGPU_TEST")) continue;
    if (std::find(known.begin(), known.end(), name) != known.end()) continue;
    result.problems.push_back(text("{}=\"{}\" is not a setting and is ignored. Settings: {}.", name,
                                   value, join(known, ", ")));
  }
  return result;
}

const Settings& settings() {
  // Never destroyed: TensorFlow's threads may still call in while statics are torn down.
  static const auto* const instance = new Settings(parse_settings(process_environment()));
  return *instance;
}

}  // namespace anygpu
