// The entry points: those that TensorFlow calls, in this order, when it loads the plugin, and those
// of the preload library.
#include <cstring>
#include <optional>

#include "base/os/export.h"
#include "base/os/library.h"
#include "base/os/loaded_libraries.h"
#include "base/os/process.h"
#include "base/os/signal_handlers.h"
#include "device/selection.h"
#include "tensorflow/c_api.h"
#include "tensorflow/cluster/cluster_op.h"
#include "tensorflow/cpython/hook.h"
#include "tensorflow/cpython/interrupts.h"
#include "tensorflow/devices.h"
#include "tensorflow/graph/graph_pass.h"
#include "tensorflow/graph/kernel_registry.h"
#include "tensorflow/named_variables.h"
#include "tensorflow/ops/nn/ctc.h"
#include "tensorflow/ops/nn/recurrent_layer.h"
#include "tensorflow/platform.h"
#include "tensorflow/profiler.h"
#include "tensorflow/registration.h"
#include "tensorflow/session_config.h"

namespace anygpu::tf {
namespace {

constexpr const char* kPlatformName = "ANYGPU";

std::atomic<int> registered_devices = 0;
// That of the latest platform, real or empty.
const char* platform_device_type = nullptr;
// From the registration of the real platform until that of its kernels.
std::optional<ExistingKernels> existing_kernels;
// Whether the preload library brought us into a program that knows nothing of us.
bool is_embedded = false;

// The same file through a link, such as a virtual environment's lib64, or a second installation.
bool is_loaded_already() {
  for (const std::string& path : loaded_libraries()) {
    if (path.find("anygpu_plugin") == std::string::npos) continue;
    void* count = Library::open({path.c_str()}).find("anygpu_device_count");
    if (count != nullptr && reinterpret_cast<int (*)()>(count)() > 0) return true;
  }
  return registered_devices > 0;
}

void announce() {
  std::vector<std::string> descriptions;
  for (const DeviceSlot& device : devices()) {
    const DeviceInfo& info = device.candidate().info;
    descriptions.push_back(text("{} is {} ({})", device.label(), info.name, info.api));
    if (!info.compiles_only) continue;
    log_message(LogLevel::kError,
                "{} only compiles kernels, so its results mean nothing. Unset RADV_FORCE_FAMILY.",
                info.name);
  }
  log_message(LogLevel::kInfo, "{}", join(descriptions, "; "));
  const int64_t newest = settings().test.number("newest_tensorflow", kNewestTestedMinorVersion);
  if (api().minor_version > newest) {
    log_message(LogLevel::kWarning,
                "TensorFlow {} is newer than any that anygpu was tested with (2.{}). If a program "
                "misbehaves, upgrade anygpu or set ANYGPU_DEVICES=none.",
                api().Version(), newest);
  }
}

// A program that embeds TensorFlow may never look at a status, so a device that fails must not
// reach it. Those after it go too, since they have their numbers already.
void keep_working_devices() {
  for (size_t count = 0; count < devices().size(); ++count) {
    try {
      devices()[count].engine().check();
    } catch (const std::exception& error) {
      if (count == 0) throw;
      log_message(LogLevel::kError, "{} is not in use: {}", devices()[count].label(), error.what());
      while (devices().size() > count) devices().pop_back();
    }
  }
}

// Returns whether TensorFlow needs the devices, and throws if it cannot have them.
bool prepare() {
  load_api();
  ExistingKernels existing;
  if (existing.is_taken("GPU")) {
    // TensorFlow prefers a plugin's devices, so even an integrated GPU would displace its own.
    if (settings().devices.empty() && tensorflow_drives_a_gpu()) {
      log_message(
          LogLevel::kInfo,
          "not in use, since TensorFlow drives a GPU itself. Set ANYGPU_DEVICES to add devices.");
      return false;
    }
    if (existing.is_taken("XPU")) {
      fail(Code::kUnavailable, "the device types GPU and XPU both have other owners");
    }
    set_device_type("XPU");
  }
  if (is_embedded) keep_working_devices();
  existing_kernels = std::move(existing);
  return true;
}

// TensorFlow aborts if a plugin fails, or repeats a name. To stay out of the way we therefore give
// it a platform with no devices, under a name that nothing else has. Names take only capitals.
const char* unused_name() {
  auto* name = new std::string("ANYGPU_UNUSED_");
  constexpr int kLetters = 26;
  for (auto rest = reinterpret_cast<uintptr_t>(name); rest != 0; rest /= kLetters) {
    name->push_back(static_cast<char>('A' + rest % kLetters));
  }
  return name->c_str();
}

bool should_register() {
  try {
    const KeptSignalHandlers handlers;
    if (is_loaded_already() || devices().empty()) return false;
    if (prepare()) return true;
  } catch (const std::exception& error) {
    log_message(LogLevel::kError, "not in use: {}", error.what());
  }
  withdraw_devices();
  return false;
}

bool should_embed() {
  // Python has offered us to TensorFlow already.
  if (platform_device_type != nullptr || is_loaded_already()) return false;
  // An old TensorFlow would abort on our structures, so it must not see them.
  load_api();
  const KeptSignalHandlers handlers;
  if (devices().empty()) {
    if (!may_select(settings().devices, anygpu::Api::kVulkan) &&
        !may_select(settings().devices, anygpu::Api::kOpenCl)) {
      return false;
    }
    log_message(LogLevel::kWarning,
                "this program computes on the CPU, since no GPU is usable. `anygpu devices` lists "
                "what was found, and ANYGPU_LOG=debug names the drivers that did not load here.");
    return false;
  }
  is_embedded = true;
  return true;
}

}  // namespace

extern "C" {

ANYGPU_EXPORT void SE_InitPlugin(abi::PlatformRegistration* registration, TF_Status* /*status*/) {
  if (!should_register()) {
    platform_device_type = unused_name();
    describe_empty_platform(*registration, platform_device_type);
    return;
  }
  platform_device_type = device_type();
  describe_platform(*registration, kPlatformName);
  registered_devices = static_cast<int>(devices().size());
  wait_for_devices_at_exit();
  announce();
  install_python_hooks();
  if (api().downloads_may_fail()) let_ctrl_c_end_waits();
}

ANYGPU_EXPORT void TF_InitKernel() {
  if (!existing_kernels) return;
  try {
    define_recurrent_layer_ops();
    define_dense_ctc_op();
    define_cluster_op();
    define_naming_op();
    register_kernels(*existing_kernels);
  } catch (const std::exception& error) {
    log_message(LogLevel::kError, "cannot register the ops: {}", error.what());
  }
  existing_kernels.reset();
}

ANYGPU_EXPORT void TF_InitGraph(abi::GraphPassRegistration* registration, TF_Status* /*status*/) {
  describe_graph_pass(*registration, platform_device_type);
}

ANYGPU_EXPORT void TF_InitProfiler(abi::ProfilerRegistration* registration, TF_Status* /*status*/) {
  describe_profiler(*registration, platform_device_type, platform_device_type == device_type());
}

// How many devices TensorFlow has from us: none before it loads the plugin, or if we declined.
ANYGPU_EXPORT int anygpu_device_count() { return registered_devices; }

// For the Python hook on calls of functions, which come to no graph pass if they ask for XLA. Takes
// and gives a serialized GraphDef, which the caller frees with anygpu_free(). Null on failure.
ANYGPU_EXPORT char* anygpu_avoid_xla(const char* graph_def, size_t* size, int variables_on_device) {
  try {
    GraphDef graph = parse_graph({graph_def, *size});
    avoid_xla(graph, running_registry(), variables_on_device != 0);
    const std::string result = serialize(graph);
    *size = result.size();
    return static_cast<char*>(std::memcpy(new char[*size], result.data(), *size));
  } catch (const std::exception& error) {
    log_message(LogLevel::kError, "{}", error.what());
    return nullptr;
  }
}

// For the Python hook on programs that run Grappler themselves, and keep its output.
ANYGPU_EXPORT void anygpu_suspend_clusters(int suspended) {
  suspend_clusters_on_thread(suspended != 0);
}

ANYGPU_EXPORT void anygpu_free(const char* bytes) { delete[] bytes; }

// Attached folders hold copies of the preload library from any release, so these two never change.

// Returns whether TensorFlow should be told to load the plugin.
ANYGPU_EXPORT int anygpu_embed() {
  try {
    return should_embed();
  } catch (const std::exception& error) {
    log_message(LogLevel::kError, "this program computes on the CPU: {}", error.what());
    return 0;
  }
}

// Takes and gives a serialized ConfigProto, which lasts until this thread's next call.
ANYGPU_EXPORT const char* anygpu_adapt_config(const char* config, size_t* size) {
  std::string& adapted = thread_text();
  try {
    adapted = adapt_config({config, *size}, registered_devices);
    static std::atomic_flag has_warned;
    if (registered_devices > 0 && forbids(adapted, device_type()) && !has_warned.test_and_set()) {
      log_message(
          LogLevel::kWarning,
          "this program asks TensorFlow for no {}, so it computes on the CPU. It may have a "
          "setting for that.",
          device_type());
    }
  } catch (const std::exception&) {
    return config;  // TensorFlow says what is wrong with it.
  }
  *size = adapted.size();
  return adapted.data();
}

}  // extern "C"

}  // namespace anygpu::tf
