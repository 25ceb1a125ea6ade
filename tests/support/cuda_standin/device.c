/* The one device, its contexts, which have all their objects in common, and what every call shares. */
#include "driver.h"

#include <dlfcn.h>
#include <pthread.h>

struct State standin = {.version = 13000};

static pthread_mutex_t lock = PTHREAD_MUTEX_INITIALIZER;
static bool started;
static struct Context { unsigned long long id; bool is_destroyed; } primary = {1};
_Thread_local int capture_mode;
static _Thread_local struct Context *contexts[16];
static _Thread_local size_t depth;

int enter(void) {
    pthread_mutex_lock(&lock);
    if (!started) return NOT_INITIALIZED;
    if (contexts[depth] && contexts[depth]->is_destroyed) abort(); /* NVIDIA's driver crashes in some calls. */
    return contexts[depth] ? standin.fault : INVALID_CONTEXT;
}

void leave(int *entered) { pthread_mutex_unlock(&lock); }

void fault(int code, const char *what, const void *address) {
    if (standin.fault) return;
    fprintf(stderr, "CUDA stand-in: %s at %p\n", what, address);
    standin.fault = code;
}

void *create(Kind kind, size_t nbytes) {
    Kind *object = calloc(1, nbytes);
    *object = kind;
    return object;
}

int require(const void *object, Kind kind) { return object && *(Kind *)object == kind ? OK : INVALID_HANDLE; }

int cuGetProcAddress_v2(const char *name, void **address, int version, uint64_t flags, int *status) {
    /* Some bindings look this function up through itself. */
    if (!strcmp(name, "cuGetProcAddress")) name = "cuGetProcAddress_v2";
    *address = dlsym(dlopen("libcuda.so.1", RTLD_NOW | RTLD_NOLOAD), name);
    if (status) *status = !*address;
    return OK;
}

/* NVRTC asks any driver that it finds for private tables. */
int cuGetExportTable(void **table, const void *id) { return *table = NULL, NOT_FOUND; }

int cuInit(unsigned flags) { return started = true, OK; }
int cuDriverGetVersion(int *version) { return *version = standin.version, OK; }
int cuDeviceGetCount(int *count) { return *count = 1, started ? OK : NOT_INITIALIZED; }
int cuDeviceGet(int *device, int ordinal) { return *device = 0, ordinal ? INVALID_DEVICE : OK; }
int cuDeviceGetName(char *name, int capacity, int device) { return snprintf(name, capacity, "CUDA stand-in"), OK; }
int cuDeviceGetUuid(char *uuid, int device) { return memcpy(uuid, standin.uuid, 16), OK; }
int cuDeviceTotalMem(size_t *nbytes, int device) { return *nbytes = TOTAL_BYTES, OK; }

int cuDeviceGetAttribute(int *value, int attribute, int device) {
    enum { PCI_BUS = 33, PCI_DEVICE = 34, PCI_DOMAIN = 50, MAJOR = 75, MINOR = 76, MEMORY_POOLS = 115 };
    switch (attribute) {
    case PCI_BUS: case PCI_DEVICE: case PCI_DOMAIN: case MINOR: return *value = 0, OK;
    case MAJOR: return *value = 9, OK;
    case MEMORY_POOLS: return *value = 1, OK;
    default: return INVALID_VALUE;
    }
}

int cuDevicePrimaryCtxRetain(void **context, int device) { return *context = &primary, OK; }
int cuCtxGetCurrent(void **context) { return *context = contexts[depth], OK; }

int cuCtxPushCurrent(void *context) {
    if (!context || depth + 1 == sizeof contexts / sizeof *contexts) return INVALID_CONTEXT;
    contexts[++depth] = context;
    return OK;
}

int cuCtxPopCurrent(void **context) {
    if (!depth) return INVALID_CONTEXT;
    if (context) *context = contexts[depth];
    depth--;
    return OK;
}

int cuDevicePrimaryCtxGetState(int device, unsigned *flags, int *active) { return *flags = 0, *active = 1, OK; }
int cuCtxGetDevice(int *device) { return *device = 0, contexts[depth] ? OK : INVALID_CONTEXT; }
int cuCtxGetId(struct Context *own, unsigned long long *id) { return *id = own->id, own->is_destroyed ? DESTROYED_CONTEXT : OK; }

int cuCtxCreate_v2(struct Context **context, unsigned flags, int device) {
    static unsigned long long last = 1;
    *(*context = malloc(sizeof **context)) = (struct Context){++last};
    return cuCtxPushCurrent(*context);
}

int cuCtxDestroy_v2(struct Context *context) {
    context->is_destroyed = true;
    return contexts[depth] == context ? cuCtxPopCurrent(NULL) : OK;
}

int cuThreadExchangeStreamCaptureMode(int *mode) {
    int before = capture_mode;
    return capture_mode = *mode, *mode = before, OK;
}
