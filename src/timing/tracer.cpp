// The CUDA driver loads this into each process of a timed command. It writes one file per process:
//
//   device ID MAJOR MINOR
//   kernel ID IS_FROM_TREE SYMBOL
//   launch KERNEL DEVICE REGISTERS GRID(3) BLOCK(3) DYNAMIC_SHARED START END
#include <cupti.h>
#include <unistd.h>

#include <cstdio>
#include <cstdlib>
#include <cstring>
#include <fstream>
#include <mutex>
#include <string>
#include <unordered_map>

namespace {

constexpr size_t buffer_bytes = 1 << 17;
constexpr size_t most_launches_per_kernel = 20000;

struct Kernel {
  size_t id, launches;
};

// Never destroyed, since records arrive while the process exits.
struct State {
  std::FILE *out = nullptr;
  std::mutex writing;
  std::unordered_map<std::string, Kernel> kernels;
  std::string tree, other_tree;
  pid_t process = getpid();
} *state;

// Whether the process has mapped a program or a library of this build, and none of the other.
bool is_from_tree() {
  std::ifstream maps("/proc/self/maps");
  bool has_own = false;
  for (std::string line; std::getline(maps, line);) {
    if (line.find(state->tree) != std::string::npos)
      has_own = true;
    else if (!state->other_tree.empty() && line.find(state->other_tree) != std::string::npos &&
             line.find("/libcupti") == std::string::npos && line.find("/tracers/") == std::string::npos)
      return false;
  }
  return has_own;
}

// Later versions of a record only add to its end.
void write_launch(const CUpti_ActivityKernel9 &launch) {
  if (!launch.name || !launch.start || launch.end < launch.start) return;
  auto [entry, is_new] = state->kernels.try_emplace(launch.name, Kernel{state->kernels.size(), 0});
  Kernel &kernel = entry->second;
  if (is_new) std::fprintf(state->out, "kernel %zu %d %s\n", kernel.id, is_from_tree(), launch.name);
  if (kernel.launches++ >= most_launches_per_kernel) return;
  std::fprintf(state->out, "launch %zu %u %u %d %d %d %d %d %d %d %llu %llu\n", kernel.id, launch.deviceId,
               launch.registersPerThread, launch.gridX, launch.gridY, launch.gridZ, launch.blockX, launch.blockY,
               launch.blockZ, launch.dynamicSharedMemory, static_cast<unsigned long long>(launch.start),
               static_cast<unsigned long long>(launch.end));
}

void write_device(const CUpti_ActivityDevice4 &device) {
  std::fprintf(state->out, "device %u %u %u\n", device.id, device.computeCapabilityMajor,
               device.computeCapabilityMinor);
}

void CUPTIAPI give_buffer(uint8_t **buffer, size_t *size, size_t *most_records) {
  *buffer = static_cast<uint8_t *>(std::malloc(buffer_bytes));
  *size = *buffer ? buffer_bytes : 0;
  *most_records = 0;
}

void CUPTIAPI take_buffer(CUcontext, uint32_t, uint8_t *buffer, size_t, size_t used) {
  std::lock_guard<std::mutex> guard(state->writing);
  for (CUpti_Activity *record = nullptr; cuptiActivityGetNextRecord(buffer, used, &record) == CUPTI_SUCCESS;) {
    if (record->kind == CUPTI_ACTIVITY_KIND_CONCURRENT_KERNEL)
      write_launch(*reinterpret_cast<CUpti_ActivityKernel9 *>(record));
    if (record->kind == CUPTI_ACTIVITY_KIND_DEVICE) write_device(*reinterpret_cast<CUpti_ActivityDevice4 *>(record));
  }
  std::fflush(state->out);
  std::free(buffer);
}

// A process can end without its exit handlers, as those of Python's multiprocessing do. So finished
// launches are written whenever it has waited for the GPU.
void CUPTIAPI after_waiting(void *, CUpti_CallbackDomain, CUpti_CallbackId, const void *call) {
  thread_local bool is_flushing = false;
  if (is_flushing || static_cast<const CUpti_CallbackData *>(call)->callbackSite != CUPTI_API_EXIT) return;
  is_flushing = true;
  cuptiActivityFlushAll(0);
  is_flushing = false;
}

void watch_waits() {
  CUpti_SubscriberHandle subscriber;
  if (cuptiSubscribe(&subscriber, after_waiting, nullptr) != CUPTI_SUCCESS) return;
  for (uint32_t id = 1; id < CUPTI_DRIVER_TRACE_CBID_SIZE; id++) {
    const char *name = nullptr;
    if (cuptiGetCallbackName(CUPTI_CB_DOMAIN_DRIVER_API, id, &name) != CUPTI_SUCCESS || !name) continue;
    if (std::strstr(name, "Synchronize") || std::strstr(name, "cuMemcpyDtoH_v2"))
      cuptiEnableCallback(1, subscriber, CUPTI_CB_DOMAIN_DRIVER_API, id);
  }
}

void finish() {
  // A forked child has the handler, and no CUDA.
  if (getpid() == state->process) cuptiActivityFlushAll(CUPTI_ACTIVITY_FLAG_FLUSH_FORCED);
}

}  // namespace

// The program runs on whatever fails here, and leaves no launches.
extern "C" int InitializeInjection() {
  const char *folder = std::getenv("REGGUARD_TRACES"), *tree = std::getenv("REGGUARD_TRACED_TREE");
  if (state || !folder || !tree) return 1;
  state = new State;
  state->tree = std::string(tree) + "/";
  if (const char *other = std::getenv("REGGUARD_OTHER_TREE")) state->other_tree = std::string(other) + "/";
  std::string path = std::string(folder) + "/XXXXXX";
  state->out = fdopen(mkstemp(path.data()), "w");
  if (!state->out || cuptiActivityRegisterCallbacks(give_buffer, take_buffer) != CUPTI_SUCCESS) return 1;
  cuptiActivityEnable(CUPTI_ACTIVITY_KIND_DEVICE);
  cuptiActivityEnable(CUPTI_ACTIVITY_KIND_CONCURRENT_KERNEL);
  std::atexit(finish);
  watch_waits();
  return 1;
}
