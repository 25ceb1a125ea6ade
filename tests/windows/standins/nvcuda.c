/* As much of the CUDA driver as sharing with Direct3D 11 needs. Device memory is host memory, every stream is
 * always finished, and no kernel runs. The test moves the pixels, through the hooks in `driver`.
 */
#include <windows.h>
#include <initguid.h>
#include <d3d11.h>
#include <stdlib.h>
#include <string.h>

enum { OK = 0, INVALID_VALUE = 1, INVALID_CONTEXT = 201, ALREADY_MAPPED = 208, NOT_MAPPED = 211, INVALID_HANDLE = 400 };

typedef struct {
    size_t width, height, depth;
    unsigned format, channels, flags;
} ArrayDescriptor;

/* It is its own CUgraphicsResource and CUarray. */
typedef struct {
    ID3D11Resource *resource;
    ArrayDescriptor array;
    size_t nbytes;
    void *memory;
    int mapped;
} Registration;

typedef struct {
    int type;
    Registration *array;
} ResourceDescriptor;

struct {
    size_t (*describe)(ID3D11Resource *, ArrayDescriptor *); /* Returns the size in bytes. */
    void (*copy)(ID3D11Resource *, void *memory, int inward);
    char luid[2][8]; /* of each of two devices; zeros for one in compute-only mode */
    unsigned node_mask[2];
    int live, mapped, surfaces;
} driver;

static Registration registrations[16];
static void *current;

int cuGetProcAddress_v2(const char *name, void **address, int version, unsigned long long flags, int *status) {
    *address = GetProcAddress(GetModuleHandleA("nvcuda.dll"), name);
    if (status) *status = !*address;
    return OK;
}

int cuInit(unsigned flags) { return OK; }
int cuDriverGetVersion(int *version) { return *version = 13000, OK; }
int cuDeviceGetCount(int *count) { return *count = 2, OK; }
int cuDeviceGet(int *device, int ordinal) { return *device = ordinal, OK; }
int cuDeviceGetAttribute(int *value, int attribute, int device) { return *value = 7 + device, OK; }
int cuDeviceGetUuid(char *uuid, int device) { return memset(uuid, 1 + device, 16), OK; }
int cuDeviceTotalMem(size_t *nbytes, int device) { return *nbytes = 1 << 30, OK; }

int cuDeviceGetName(char *name, int capacity, int device) {
    strcpy(name, device ? "Second stand-in" : "First stand-in");
    return OK;
}

int cuDeviceGetLuid(char *luid, unsigned *node_mask, int device) {
    memcpy(luid, driver.luid[device], 8);
    *node_mask = driver.node_mask[device];
    return OK;
}

int cuDevicePrimaryCtxRetain(void **context, int device) { return *context = &driver.luid[device], OK; }
int cuThreadExchangeStreamCaptureMode(int *mode) { return OK; }
int cuCtxGetCurrent(void **context) { return *context = current, OK; }
int cuCtxPushCurrent(void *context) { return current = context, OK; }
int cuCtxPopCurrent(void **context) { return *context = current, current = NULL, OK; }

int cuEventCreate(void **event, unsigned flags) { return *event = &driver, OK; }
int cuEventRecord(void *event, void *stream) { return OK; }
int cuEventQuery(void *event) { return OK; }
int cuEventDestroy(void *event) { return OK; }
int cuStreamIsCapturing(void *stream, int *status) { return *status = 0, OK; }
int cuStreamWaitEvent(void *stream, void *event, unsigned flags) { return OK; }

int cuMemAlloc(void **memory, size_t nbytes) { return *memory = malloc(nbytes), OK; }
int cuMemHostAlloc(void **memory, size_t nbytes, unsigned flags) { return *memory = malloc(nbytes), OK; }
int cuMemFree(void *memory) { return free(memory), OK; }
int cuMemFreeHost(void *memory) { return free(memory), OK; }
int cuMemcpyHtoDAsync(void *to, const void *from, size_t nbytes, void *stream) { return memcpy(to, from, nbytes), OK; }
int cuMemcpyDtoHAsync(void *to, const void *from, size_t nbytes, void *stream) { return memcpy(to, from, nbytes), OK; }

static Registration *registration_of(ID3D11Resource *resource) {
    for (size_t i = 0; i < ARRAYSIZE(registrations); i++)
        if (registrations[i].resource == resource) return &registrations[i];
    return NULL;
}

int cuGraphicsD3D11RegisterResource(Registration **out, ID3D11Resource *given, unsigned flags) {
    enum { SURFACE_LDST = 4 };
    D3D11_RESOURCE_DIMENSION dimension;
    if (!current) return INVALID_CONTEXT;
    if (registration_of(given)) return INVALID_HANDLE;
    ID3D11Resource_GetType(given, &dimension);
    if (flags != (dimension == D3D11_RESOURCE_DIMENSION_BUFFER ? 0 : SURFACE_LDST)) return INVALID_VALUE;
    Registration *own = *out = registration_of(NULL);
    own->resource = given;
    ID3D11Resource_AddRef(given);
    own->memory = malloc(own->nbytes = driver.describe(given, &own->array));
    driver.live++;
    return OK;
}

int cuGraphicsUnregisterResource(Registration *own) {
    ID3D11Resource_Release(own->resource);
    free(own->memory);
    *own = (Registration){0};
    driver.live--;
    return OK;
}

static int turn(int inward, unsigned count, Registration **list) {
    for (unsigned i = 0; i < count; i++)
        if (list[i]->mapped == inward) return inward ? ALREADY_MAPPED : NOT_MAPPED;
    for (unsigned i = 0; i < count; i++) {
        driver.copy(list[i]->resource, list[i]->memory, list[i]->mapped = inward);
        driver.mapped += inward ? 1 : -1;
    }
    return OK;
}

int cuGraphicsMapResources(unsigned count, Registration **list, void *stream) { return turn(1, count, list); }
int cuGraphicsUnmapResources(unsigned count, Registration **list, void *stream) { return turn(0, count, list); }

int cuGraphicsResourceGetMappedPointer(void **memory, size_t *nbytes, Registration *own) {
    *memory = own->memory;
    *nbytes = own->nbytes;
    return own->mapped ? OK : NOT_MAPPED;
}

int cuGraphicsSubResourceGetMappedArray(Registration **array, Registration *own, unsigned layer, unsigned level) {
    *array = own;
    return !own->mapped ? NOT_MAPPED : layer || level ? INVALID_VALUE : OK;
}

int cuArray3DGetDescriptor(ArrayDescriptor *descriptor, Registration *array) { return *descriptor = array->array, OK; }

/* A surface object is the address of the array's tightly packed texels. */
int cuSurfObjectCreate(void **surface, const ResourceDescriptor *resource) {
    *surface = resource->array->memory;
    driver.surfaces++;
    return OK;
}

int cuSurfObjectDestroy(void *surface) { return driver.surfaces--, OK; }
