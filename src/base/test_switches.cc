#include "base/test_switches.h"

#include <algorithm>
#include <charconv>
#include <optional>

#include "base/error.h"

namespace anygpu {
namespace {

std::optional<int64_t> parse_integer(std::string_view value) {
  int64_t number = 0;
  const char* end = value.data() + value.size();
  const auto parsed = std::from_chars(value.data(), end, number);
  if (parsed.ec != std::errc() || parsed.ptr != end) return std::nullopt;
  return number;
}

bool is_on_or_off(std::string_view value) { return value == "on" || value == "off"; }
bool is_count(std::string_view value) { return parse_integer(value).value_or(-1) >= 0; }
bool is_positive(std::string_view value) { return parse_integer(value).value_or(0) > 0; }
bool is_given(std::string_view value) { return !value.empty(); }

bool is_architecture(std::string_view value) {
  constexpr std::string_view kNames[] = {"gcn", "rdna", "nvidia", "intel", "other", "cpu"};
  return std::ranges::count(kNames, value) > 0;
}

bool is_fault(std::string_view value) {
  const std::vector<std::string> parts = split(value, ':');
  if (parts.size() != 3) return value == "none";
  std::string_view call = parts[1];
  if (call.ends_with('+')) call.remove_suffix(1);
  const bool is_named = parts[2] == "drop" || parts[2] == "hang" || parts[2] == "crash";
  return is_positive(call) && (is_named || parse_integer(parts[2]));
}

bool is_answer(std::string_view value) {
  const std::vector<std::string> parts = split(value, ':');
  return parts.size() == 2 && is_count(parts[0]) && is_count(parts[1]);
}

struct Values {
  bool (*accepts)(std::string_view);
  const char* description;
};

constexpr Values kOnOrOff{is_on_or_off, "on or off"};
constexpr Values kCount{is_count, "a whole number"};
constexpr Values kPositive{is_positive, "a whole number above 0"};

struct KnownSwitch {
  std::string_view name;
  Values values;
};

// docs/testing.md says what each one does.
constexpr KnownSwitch kSwitches[] = {
    {"addresses", kOnOrOff},
    {"age_ms", kPositive},
    {"answer", {is_answer, "QUERY:VALUE, in decimal"}},
    {"architecture", {is_architecture, "gcn, rdna, nvidia, intel, other or cpu"}},
    {"attention", kOnOrOff},
    {"attention_tile", {is_given, "the name of a tile"}},
    {"avx512", kOnOrOff},
    {"barriers", kOnOrOff},
    {"binding_limit", kPositive},
    {"budget", kOnOrOff},
    {"card_bytes", kCount},
    {"cards", kPositive},
    {"check", kOnOrOff},
    {"chip", {is_given, "VENDOR:DEVICE, in hexadecimal"}},
    {"clusters", kOnOrOff},
    {"coherent", kOnOrOff},
    {"command_reuse", kOnOrOff},
    {"compat_kernels", kOnOrOff},
    {"derived_weights", kOnOrOff},
    {"disabled", {is_given, "names from ANYGPU_DISABLE"}},
    {"dot2", kOnOrOff},
    {"dump", {is_given, "a folder"}},
    {"epilogue_sums", kOnOrOff},
    {"exit_at_file_step", kPositive},
    {"explain_entries", kPositive},
    {"fail", {is_fault, "FUNCTION:N:RESULT, FUNCTION:N+:RESULT or none"}},
    {"float64", kOnOrOff},
    {"float_controls", kOnOrOff},
    {"flush_nodes", kPositive},
    {"fused_cells", kOnOrOff},
    {"fused_winograd", kOnOrOff},
    {"fusion", kOnOrOff},
    {"graphs", {is_given, "a folder"}},
    {"half", kOnOrOff},
    {"handover", kOnOrOff},
    {"horizontal_fusion", kOnOrOff},
    {"host_values", kOnOrOff},
    {"int64", kOnOrOff},
    {"launch_work", kPositive},
    {"matrices", kOnOrOff},
    {"matrix_parts", kOnOrOff},
    {"matrix_vector", kOnOrOff},
    {"max_allocation", kPositive},
    {"max_bindings", kPositive},
    {"max_descriptors", kPositive},
    {"max_group_size", kPositive},
    {"max_groups", kPositive},
    {"max_shared_bytes", kPositive},
    {"named_variables", kOnOrOff},
    {"narrow_reach", kCount},
    {"narrow_storage", kOnOrOff},
    {"newest_tensorflow", kCount},
    {"patience_ms", kPositive},
    {"plan_cache", kOnOrOff},
    {"pooling", kOnOrOff},
    {"probe", kOnOrOff},
    {"probe_ms", kPositive},
    {"profile_events", kPositive},
    {"push_descriptors", kOnOrOff},
    {"push_words", kPositive},
    {"recompute", kOnOrOff},
    {"refine_division", kOnOrOff},
    {"shuffles", kOnOrOff},
    {"slow_compile_ms", kCount},
    {"split_fma", kOnOrOff},
    {"splits", kPositive},
    {"staging_bytes", kPositive},
    {"subgroup", kPositive},
    {"thin_conv", kOnOrOff},
    {"tile", {is_given, "the name of a tile size"}},
    {"tuning", kOnOrOff},
    {"validate", kOnOrOff},
    {"watchdog_ms", kPositive},
    {"winograd", kOnOrOff},
    {"wrong", {is_given, "all, half, shuffles, KERNEL or KERNEL:THREADS"}},
};

const KnownSwitch* find_switch(std::string_view name) {
  const auto* const found = std::ranges::find(kSwitches, name, &KnownSwitch::name);
  return found == std::end(kSwitches) ? nullptr : found;
}

}  // namespace

TestSwitches::TestSwitches(std::string_view list) {
  for (const std::string& entry : split(list, ',')) {
    const size_t equals = entry.find('=');
    const std::string value = equals == std::string::npos ? "on" : entry.substr(equals + 1);
    values_[std::string(trim(entry.substr(0, equals)))] = trim(value);
  }
}

std::string TestSwitches::problem() const {
  std::vector<std::string> faults;
  for (const auto& [name, value] : values_) {
    const KnownSwitch* known = find_switch(name);
    if (known == nullptr) {
      faults.push_back(text("there is no switch \"{}\"", name));
    } else if (!known->values.accepts(value)) {
      faults.push_back(text("{} takes {}, not \"{}\"", name, known->values.description, value));
    }
  }
  if (faults.empty()) return "";
  return text("ANYGPU_TEST is invalid, so no device is used: {}.", join(faults, "; "));
}

std::string TestSwitches::get(const std::string& name) const {
  invariant(find_switch(name) != nullptr, "the test switch \"{}\" is not in the list", name);
  const auto found = values_.find(name);
  return found == values_.end() ? "" : found->second;
}

int64_t TestSwitches::number(const std::string& name, int64_t otherwise) const {
  return parse_integer(get(name)).value_or(otherwise);
}

}  // namespace anygpu
