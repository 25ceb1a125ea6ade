/* AMD's private Direct3D and WGL interfaces, with a log of the calls that they get. */
#include <windows.h>
#include <stddef.h>
#include <stdint.h>
#include <string.h>

struct {
    char log[1024];
    char failing[32]; /* the call that fails */
    LUID luid;
    UINT mask, major_version;
    void *subject; /* the only device or GL context that the driver knows */
    UINT attached_type, attached_name;
    int references;
} driver;

static int succeeds(const char *call, void *subject) {
    strcat(strcat(driver.log, call), " ");
    return subject == driver.subject && strcmp(call, driver.failing);
}

/* A C++ class of Microsoft's compiler: AddRef, Release, one slot for the destructor, then its own methods. */
typedef struct {
    void **methods;
} Class;

static UINT add_ref(Class *self) { return ++driver.references; }
static UINT release(Class *self) { return --driver.references; }

static HRESULT query_mask(Class *self, UINT *mask) {
    if (!succeeds("QueryInteropGpuMask", driver.subject)) return E_FAIL;
    *mask = driver.mask;
    return S_OK;
}

static Class interop = {(void *[]){add_ref, release, NULL, query_mask}};

static HRESULT get_version(Class *self, UINT version[2]) {
    /* A version comes even with a failure, which tempts a caller to use it. */
    version[0] = driver.major_version;
    version[1] = 3;
    return succeeds("GetVersion", driver.subject) ? S_OK : E_FAIL;
}

static Class *get_interface(Class *self, UINT id) {
    if (!succeeds("GetExtInterface", driver.subject) || id != 7) return NULL;
    add_ref(&interop);
    return &interop;
}

static Class extension = {(void *[]){add_ref, release, NULL, get_version, get_interface}};

static HRESULT create(const char *call, void *device, Class **out) {
    if (!succeeds(call, device)) return E_FAIL;
    add_ref(*out = &extension);
    return S_OK;
}

HRESULT AmdDxExtCreate(void *device, Class **out) { return create(__func__, device, out); }
HRESULT AmdDxExtCreate11(void *device, Class **out) { return create(__func__, device, out); }

typedef struct {
    UINT type, name, flags;
    uintptr_t token;
    UINT level, levels, layer, layers;
} Request;

enum { REPLY_BYTES = 65752, AT_VERSION = 4, AT_OFFSET = 16, AT_TOKEN = 24, AT_HANDLE = 32872 };
/* Each needs more than 32 bits. */
static const uint64_t OFFSET = 0x180000010, TOKEN = 0x7000000001, HANDLE_VALUE = 0x4000000002;

BOOL wglGetContextGPUInfoAMD(HGLRC context, LUID *luid, UINT *mask) {
    *luid = driver.luid;
    *mask = driver.mask;
    return succeeds("GPUInfo", context);
}

BOOL wglBeginCLInteroperabilityAMD(HGLRC context, UINT flags) { return succeeds("Begin", context) && !flags; }
BOOL wglEndCLInteroperabilityAMD(HGLRC context, UINT flags) { return succeeds("End", context) && !flags; }

BOOL wglResourceAttachAMD(HGLRC context, Request *request, char *reply) {
    static const char blank[REPLY_BYTES] = {[AT_VERSION] = 7};
    int rest = request->flags | request->level | request->levels | request->layer | request->layers;
    if (!succeeds("Attach", context) || rest || request->token || memcmp(reply, blank, REPLY_BYTES)) return FALSE;
    driver.attached_type = request->type;
    driver.attached_name = request->name;
    memset(reply, 0xEE, REPLY_BYTES);
    memcpy(reply + AT_OFFSET, &OFFSET, 8);
    memcpy(reply + AT_TOKEN, &TOKEN, 8);
    memcpy(reply + AT_HANDLE, &HANDLE_VALUE, 8);
    return TRUE;
}

static BOOL refer(const char *call, HGLRC context, Request *request) {
    return succeeds(call, context) && request->type == driver.attached_type && request->token == TOKEN;
}

BOOL wglResourceAcquireAMD(HGLRC context, Request *request) { return refer("Acquire", context, request); }
BOOL wglResourceReleaseAMD(HGLRC context, Request *request) { return refer("Release", context, request); }
BOOL wglResourceDetachAMD(HGLRC context, Request *request) { return refer("Detach", context, request); }
