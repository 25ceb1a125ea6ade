/* An OpenCL layer that makes a real driver misbehave. The variable FAULT says how, and FAULTY_DEVICE, if set, is
 * a part of the name or driver version of the only devices that do. */
#define CL_TARGET_OPENCL_VERSION 300
#include <CL/cl_layer.h>
#include <signal.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

static const char LOG[] = "error: unknown target CPU 'generic'";
static struct _cl_icd_dispatch own;
static const struct _cl_icd_dispatch *next;

static int has(cl_device_id device, const char *fault) {
    const char *chosen = getenv("FAULT"), *which = getenv("FAULTY_DEVICE");
    char name[512] = "", version[512] = "";
    next->clGetDeviceInfo(device, CL_DEVICE_NAME, sizeof name, name, NULL);
    next->clGetDeviceInfo(device, CL_DRIVER_VERSION, sizeof version, version, NULL);
    return chosen && !strcmp(chosen, fault) && (!which || strstr(name, which) || strstr(version, which));
}

static cl_int answer(const void *value, size_t length, size_t room, void *out, size_t *size) {
    if (out && room < length) return CL_INVALID_VALUE;
    if (out) memcpy(out, value, length);
    if (size) *size = length;
    return CL_SUCCESS;
}

static cl_int build(cl_program program, cl_uint count, const cl_device_id *devices, const char *options,
                    void (*notify)(cl_program, void *), void *data) {
    cl_device_id all[16];
    next->clGetProgramInfo(program, CL_PROGRAM_DEVICES, sizeof all, all, NULL);
    cl_device_id device = count ? devices[0] : all[0];
    if (has(device, "build")) return CL_BUILD_PROGRAM_FAILURE;
    if (has(device, "exit in build")) exit(0);
    return next->clBuildProgram(program, count, devices, options, notify, data);
}

static cl_int build_info(cl_program program, cl_device_id device, cl_program_build_info what, size_t room, void *out,
                         size_t *size) {
    if (what == CL_PROGRAM_BUILD_LOG && has(device, "build")) return answer(LOG, sizeof LOG, room, out, size);
    return next->clGetProgramBuildInfo(program, device, what, room, out, size);
}

static cl_int launch(cl_command_queue queue, cl_kernel kernel, cl_uint axes, const size_t *offset, const size_t *global,
                     const size_t *local, cl_uint count, const cl_event *events, cl_event *event) {
    cl_device_id device;
    next->clGetCommandQueueInfo(queue, CL_QUEUE_DEVICE, sizeof device, &device, NULL);
    if (has(device, "crash in launch")) {
        puts("The driver's last words");
        fflush(stdout);
        raise(SIGSEGV);
        raise(SIGSEGV); /* LLVM's handler swallows the first. */
    }
    while (has(device, "hang in launch")) pause();
    return next->clEnqueueNDRangeKernel(queue, kernel, axes, offset, global, local, count, events, event);
}

cl_int clGetLayerInfo(cl_layer_info what, size_t room, void *out, size_t *size) {
    cl_layer_api_version version = CL_LAYER_API_VERSION_100;
    return what == CL_LAYER_API_VERSION ? answer(&version, sizeof version, room, out, size) : CL_INVALID_VALUE;
}

cl_int clInitLayer(cl_uint entries, const struct _cl_icd_dispatch *target, cl_uint *own_entries,
                   const struct _cl_icd_dispatch **table) {
    cl_uint known = sizeof own / sizeof(void *);
    next = target;
    own.clBuildProgram = build;
    own.clGetProgramBuildInfo = build_info;
    own.clEnqueueNDRangeKernel = launch;
    *own_entries = entries < known ? entries : known;
    *table = &own;
    return CL_SUCCESS;
}

/* Newer loaders skip a layer that lacks these two. */
cl_int clInitLayerWithProperties(cl_uint entries, const struct _cl_icd_dispatch *target, cl_uint *own_entries,
                                 const struct _cl_icd_dispatch **table, const cl_properties *properties) {
    return clInitLayer(entries, target, own_entries, table);
}

cl_int clDeinitLayer(void) { return CL_SUCCESS; }
