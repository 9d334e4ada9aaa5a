/* A libcuda.so.1 with just the calls that tilefill makes. mock_cuda.py drives it. */
#include <stdint.h>
#include <string.h>

enum { SUCCESS = 0, NO_DEVICE = 100, INVALID_DEVICE = 101, INVALID_CONTEXT = 201, NOT_FOUND = 500 };
enum { CAPABILITY_MAJOR = 75, FIRST_CONTEXT = 100 };

typedef void (*Kernel)(unsigned blocks, unsigned threads, void** arguments);

struct {
  int version, device_count, capabilities[2], launch_status;
  Kernel (*load)(const void* code);
  void (*launched)(intptr_t context, intptr_t stream);
} machine;

static __thread intptr_t contexts[8];
static __thread int depth;

static int init(unsigned flags) { return machine.device_count ? SUCCESS : NO_DEVICE; }
static int version(int* out) { return *out = machine.version, SUCCESS; }
static int count(int* out) { return *out = machine.device_count, SUCCESS; }

static int device(int* out, int index) {
  *out = index;
  return index < machine.device_count ? SUCCESS : INVALID_DEVICE;
}

static int attribute(int* out, int which, int index) {
  const int capability = machine.capabilities[index];
  return *out = which == CAPABILITY_MAJOR ? capability / 10 : capability % 10, SUCCESS;
}

static int retain(intptr_t* out, int index) { return *out = FIRST_CONTEXT + index, SUCCESS; }
static int current(intptr_t* out) { return *out = contexts[depth], SUCCESS; }
static int push(intptr_t context) { return contexts[++depth] = context, SUCCESS; }
static int pop(intptr_t* out) { return *out = contexts[depth--], SUCCESS; }
static int load(Kernel* out, const void* code) { return *out = machine.load(code), SUCCESS; }

static int named(Kernel* out, Kernel library, const char* name) {
  *out = library;
  return library && !strcmp(name, "tilefill_write") ? SUCCESS : NOT_FOUND;
}

static int function(Kernel* out, Kernel kernel) {
  *out = kernel;
  return depth ? SUCCESS : INVALID_CONTEXT;
}

static int launch(Kernel kernel, unsigned blocks, unsigned y, unsigned z, unsigned threads,
                  unsigned thread_y, unsigned thread_z, unsigned shared, intptr_t stream,
                  void** arguments) {
  if (!depth) return INVALID_CONTEXT;
  machine.launched(contexts[depth], stream);
  kernel(blocks, threads, arguments);
  return machine.launch_status;
}

static const struct {
  const char* name;
  void* address;
} calls[] = {
    {"cuInit", init},
    {"cuDriverGetVersion", version},
    {"cuDeviceGetCount", count},
    {"cuDeviceGet", device},
    {"cuDeviceGetAttribute", attribute},
    {"cuDevicePrimaryCtxRetain", retain},
    {"cuCtxGetCurrent", current},
    {"cuCtxPushCurrent", push},
    {"cuCtxPopCurrent", pop},
    {"cuLibraryLoadData", load},
    {"cuLibraryGetKernel", named},
    {"cuKernelGetFunction", function},
    {"cuLaunchKernel", launch},
};

int cuGetProcAddress_v2(const char* name, void** out, int wanted, uint64_t flags, int* status) {
  *out = 0;
  for (size_t i = 0; i < sizeof calls / sizeof *calls; ++i)
    if (!strcmp(name, calls[i].name)) *out = calls[i].address;
  return *out ? SUCCESS : NOT_FOUND;
}
