/* Gives a real OpenCL driver the Direct3D sharing extensions, under Khronos' names and NVIDIA's.
 *
 * Each entry point has the type that Khronos' header gives it, and checks its arguments as a driver would.
 * The test moves the pixels, through the hooks in `driver`.
 */
#define CL_TARGET_OPENCL_VERSION 300
#include <windows.h>
#include <initguid.h>
#include <d3d10_1.h>
#include <d3d11.h>
#include <CL/cl_d3d10.h>
#include <CL/cl_d3d11.h>
#include <CL/cl_dx9_media_sharing.h>
#include <CL/cl_ext.h>
#include <string.h>

struct {
    void *(*real)(const char *name);
    cl_mem (*create)(cl_context, IUnknown *resource, UINT index); /* NULL refuses the resource. */
    void (*copy)(cl_command_queue, cl_mem, int inward);
    const char *extension;
    cl_uchar luid[CL_LUID_SIZE_KHR];
    cl_uint node_mask;     /* 0 hides the LUID. */
    int lists_devices;
    int calls, failing_call; /* of the sharing entry points, counted from 1 */
    int live, held, acquires;
} driver;

#define REAL(name) ((__typeof__(&name))driver.real(#name))
#define FAILS() (++driver.calls == driver.failing_call)

/* The latest context that was made for sharing. */
static cl_context shared_context;
static cl_context_properties properties[16];
static size_t property_bytes;

static struct Object {
    cl_mem memory;
    IUnknown *resource;
    int held;
} objects[64];

static struct Object *object_of(cl_mem memory) {
    for (size_t i = 0; i < ARRAYSIZE(objects); i++)
        if (objects[i].memory == memory) return &objects[i];
    return NULL;
}

static void *failed(cl_int code, cl_int *error) {
    *error = code;
    return NULL;
}

static cl_int answer(const void *value, size_t size, size_t capacity, void *out, size_t *needed) {
    if (out && capacity < size) return CL_INVALID_VALUE;
    if (out) memcpy(out, value, size);
    if (needed) *needed = size;
    return CL_SUCCESS;
}

static int is_a(void *object, REFIID iid) {
    IUnknown *found;
    if (!object || FAILED(IUnknown_QueryInterface((IUnknown *)object, iid, (void **)&found))) return 0;
    IUnknown_Release(found);
    return 1;
}

static int context_has(cl_context context, cl_context_properties key) {
    for (int i = 0; context == shared_context && properties[i]; i += 2)
        if (properties[i] == key) return 1;
    return 0;
}

static cl_int get_device_info(cl_device_id device, cl_device_info name, size_t capacity, void *out, size_t *needed) {
    char text[128] = "cl_khr_device_uuid ";
    cl_bool luid_valid = driver.node_mask != 0;
    switch (name) {
    case CL_DEVICE_EXTENSIONS:
        strcat(text, driver.extension);
        return answer(text, strlen(text) + 1, capacity, out, needed);
    case CL_DEVICE_UUID_KHR: return answer("a stand-in's id", CL_UUID_SIZE_KHR, capacity, out, needed);
    case CL_DEVICE_LUID_VALID_KHR: return answer(&luid_valid, sizeof luid_valid, capacity, out, needed);
    case CL_DEVICE_LUID_KHR: return answer(driver.luid, sizeof driver.luid, capacity, out, needed);
    case CL_DEVICE_NODE_MASK_KHR: return answer(&driver.node_mask, sizeof driver.node_mask, capacity, out, needed);
    default: return REAL(clGetDeviceInfo)(device, name, capacity, out, needed);
    }
}

static const IID *interface_for(cl_context_properties key) {
    switch (key) {
    case CL_CONTEXT_D3D10_DEVICE_KHR: return &IID_ID3D10Device;
    case CL_CONTEXT_D3D11_DEVICE_KHR: return &IID_ID3D11Device;
    case CL_CONTEXT_ADAPTER_D3D9_KHR: return &IID_IDirect3DDevice9;
    case CL_CONTEXT_ADAPTER_D3D9EX_KHR: return &IID_IDirect3DDevice9Ex;
    default: return NULL;
    }
}

static cl_context create_context(const cl_context_properties *given, cl_uint count, const cl_device_id *devices,
                                 void(CL_CALLBACK *notify)(const char *, const void *, size_t, void *), void *data,
                                 cl_int *error) {
    cl_context_properties plain[] = {CL_CONTEXT_PLATFORM, 0, 0};
    size_t length = 0;
    for (; given[length]; length += 2) {
        cl_context_properties key = given[length], value = given[length + 1];
        if (key == CL_CONTEXT_PLATFORM) plain[1] = value;
        else if (key == CL_CONTEXT_INTEROP_USER_SYNC) continue;
        else if (!interface_for(key) || !is_a((void *)value, interface_for(key)))
            return failed(CL_INVALID_PROPERTY, error);
        else if (FAILS()) return failed(CL_OUT_OF_RESOURCES, error);
    }
    memcpy(properties, given, property_bytes = (length + 1) * sizeof *given);
    return shared_context = REAL(clCreateContext)(plain, count, devices, notify, data, error);
}

static cl_int get_context_info(cl_context context, cl_context_info name, size_t capacity, void *out, size_t *needed) {
    if (context == shared_context && name == CL_CONTEXT_PROPERTIES)
        return answer(properties, property_bytes, capacity, out, needed);
    return REAL(clGetContextInfo)(context, name, capacity, out, needed);
}

static cl_int release_memory(cl_mem memory) {
    struct Object *object = object_of(memory);
    if (object) {
        IUnknown_Release(object->resource);
        *object = (struct Object){0};
        driver.live--;
    }
    return REAL(clReleaseMemObject)(memory);
}

static cl_int list(int valid, cl_platform_id platform, cl_uint capacity, cl_device_id *devices, cl_uint *count) {
    if (!valid) return CL_INVALID_VALUE;
    if (FAILS()) return CL_OUT_OF_RESOURCES;
    if (!driver.lists_devices) return CL_DEVICE_NOT_FOUND;
    return REAL(clGetDeviceIDs)(platform, CL_DEVICE_TYPE_ALL, capacity, devices, count);
}

static cl_mem wrap(cl_context context, cl_context_properties key, cl_mem_flags flags, void *resource, REFIID iid,
                   UINT index, cl_int *error) {
    if (!context_has(context, key)) return failed(CL_INVALID_CONTEXT, error);
    if (flags != CL_MEM_READ_WRITE && flags != CL_MEM_READ_ONLY) return failed(CL_INVALID_VALUE, error);
    if (!is_a(resource, iid)) return failed(CL_INVALID_MEM_OBJECT, error);
    if (FAILS()) return failed(CL_OUT_OF_RESOURCES, error);
    cl_mem memory = driver.create(context, resource, index);
    if (!memory) return failed(CL_INVALID_IMAGE_FORMAT_DESCRIPTOR, error);
    *object_of(NULL) = (struct Object){memory, resource, 0};
    IUnknown_AddRef((IUnknown *)resource);
    driver.live++;
    *error = CL_SUCCESS;
    return memory;
}

static cl_int turn(int inward, cl_command_queue queue, cl_uint count, const cl_mem *memories, cl_uint waits,
                   const cl_event *wait_list, cl_event *event) {
    for (cl_uint i = 0; i < count; i++)
        if (!object_of(memories[i]) || object_of(memories[i])->held == inward) return CL_INVALID_OPERATION;
    int fails = FAILS();
    if (fails && inward) return CL_OUT_OF_RESOURCES;
    /* A release that fails still ends the hold, but brings nothing back. */
    for (cl_uint i = 0; i < count; i++) {
        object_of(memories[i])->held = inward;
        driver.held += inward ? 1 : -1;
        if (!fails) driver.copy(queue, memories[i], inward);
    }
    driver.acquires += inward;
    return fails ? CL_OUT_OF_RESOURCES : REAL(clEnqueueMarkerWithWaitList)(queue, waits, wait_list, event);
}

static cl_int acquire(cl_command_queue q, cl_uint n, const cl_mem *m, cl_uint w, const cl_event *l, cl_event *e) {
    return turn(1, q, n, m, w, l, e);
}

static cl_int release(cl_command_queue q, cl_uint n, const cl_mem *m, cl_uint w, const cl_event *l, cl_event *e) {
    return turn(0, q, n, m, w, l, e);
}

#define TEXTURE(V, KIND)                                                                                         \
    static cl_mem V##_##KIND(cl_context context, cl_mem_flags flags, I##V##KIND *resource, UINT index,           \
                             cl_int *error) {                                                                    \
        return wrap(context, CL_CONTEXT_##V##_DEVICE_KHR, flags, resource, &IID_I##V##KIND, index, error);       \
    }

#define VERSION(V)                                                                                               \
    static cl_int V##_devices(cl_platform_id platform, cl_uint source, void *object, cl_uint set,                \
                              cl_uint capacity, cl_device_id *devices, cl_uint *count) {                         \
        int valid = source == CL_##V##_DEVICE_KHR && set == CL_ALL_DEVICES_FOR_##V##_KHR;                        \
        return list(valid && is_a(object, &IID_I##V##Device), platform, capacity, devices, count);               \
    }                                                                                                            \
    static cl_mem V##_Buffer(cl_context context, cl_mem_flags flags, I##V##Buffer *resource, cl_int *error) {    \
        return wrap(context, CL_CONTEXT_##V##_DEVICE_KHR, flags, resource, &IID_I##V##Buffer, 0, error);         \
    }                                                                                                            \
    TEXTURE(V, Texture2D)                                                                                        \
    TEXTURE(V, Texture3D)

VERSION(D3D10)
VERSION(D3D11)

static cl_context_properties key_for(cl_dx9_media_adapter_type_khr type) {
    return type == CL_ADAPTER_D3D9_KHR     ? CL_CONTEXT_ADAPTER_D3D9_KHR
           : type == CL_ADAPTER_D3D9EX_KHR ? CL_CONTEXT_ADAPTER_D3D9EX_KHR
                                           : 0;
}

static cl_int media_devices(cl_platform_id platform, cl_uint adapters, cl_dx9_media_adapter_type_khr *types,
                            void *objects, cl_dx9_media_adapter_set_khr set, cl_uint capacity, cl_device_id *devices,
                            cl_uint *count) {
    int valid = adapters == 1 && key_for(*types) && set == CL_ALL_DEVICES_FOR_DX9_MEDIA_ADAPTER_KHR;
    return list(valid && is_a(*(void **)objects, interface_for(key_for(*types))), platform, capacity, devices, count);
}

static cl_mem media_surface(cl_context context, cl_mem_flags flags, cl_dx9_media_adapter_type_khr type, void *info,
                            cl_uint plane, cl_int *error) {
    cl_dx9_surface_info_khr *surface = info;
    if (surface->shared_handle) return failed(CL_INVALID_DX9_MEDIA_SURFACE_KHR, error);
    return wrap(context, key_for(type), flags, surface->resource, &IID_IDirect3DSurface9, plane, error);
}

/* The compound literals make the compiler compare each function with its declaration. */
#define CORE(name, function) {"", #name, (__typeof__(&name)){function}}
#define KHR(extension, name, function) {"cl_khr_" extension "_sharing", #name "KHR", (name##KHR_fn){function}}
#define BOTH(extension, name, function) \
    KHR(extension, name, function), {"cl_nv_" extension "_sharing", #name "NV", function}
#define ENTRIES(extension, V)                                     \
    BOTH(extension, clGetDeviceIDsFrom##V, V##_devices),          \
    BOTH(extension, clCreateFrom##V##Buffer, V##_Buffer),         \
    BOTH(extension, clCreateFrom##V##Texture2D, V##_Texture2D),   \
    BOTH(extension, clCreateFrom##V##Texture3D, V##_Texture3D),   \
    BOTH(extension, clEnqueueAcquire##V##Objects, acquire),       \
    BOTH(extension, clEnqueueRelease##V##Objects, release)

void *resolve(const char *name);

static void *extension_address(cl_platform_id platform, const char *name) { return resolve(name); }

/* Only the names of the advertised extension resolve, so a caller that takes the wrong spelling fails. */
void *resolve(const char *name) {
    const struct {
        const char *extension, *name;
        void *address;
    } entries[] = {
        CORE(clGetDeviceInfo, get_device_info),
        CORE(clCreateContext, create_context),
        CORE(clGetContextInfo, get_context_info),
        CORE(clReleaseMemObject, release_memory),
        CORE(clGetExtensionFunctionAddressForPlatform, extension_address),
        ENTRIES("d3d10", D3D10),
        ENTRIES("d3d11", D3D11),
        KHR("dx9_media", clGetDeviceIDsFromDX9MediaAdapter, media_devices),
        KHR("dx9_media", clCreateFromDX9MediaSurface, media_surface),
        KHR("dx9_media", clEnqueueAcquireDX9MediaSurfaces, acquire),
        KHR("dx9_media", clEnqueueReleaseDX9MediaSurfaces, release),
    };
    for (size_t i = 0; i < ARRAYSIZE(entries); i++)
        if (!strcmp(entries[i].name, name) && (!*entries[i].extension || !strcmp(entries[i].extension, driver.extension)))
            return entries[i].address;
    return driver.real(name);
}
