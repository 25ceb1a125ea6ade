/* The one device, its primary context, and what every call shares. */
#include "driver.h"

#include <dlfcn.h>
#include <pthread.h>

struct State standin = {.version = 13000};

static pthread_mutex_t lock = PTHREAD_MUTEX_INITIALIZER;
static bool started;
static char primary;
static _Thread_local void *contexts[16];
static _Thread_local size_t depth;

int enter(void) {
    pthread_mutex_lock(&lock);
    return !started ? NOT_INITIALIZED : contexts[depth] != &primary ? INVALID_CONTEXT : standin.fault;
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
    if (context != &primary || depth + 1 == sizeof contexts / sizeof *contexts) return INVALID_CONTEXT;
    contexts[++depth] = context;
    return OK;
}

int cuCtxPopCurrent(void **context) {
    if (!depth) return INVALID_CONTEXT;
    if (context) *context = contexts[depth];
    depth--;
    return OK;
}
