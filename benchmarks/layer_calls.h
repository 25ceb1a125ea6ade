/* OpenCL, EGL and GL for plain C programs, with none of their headers or development links. */
#define _GNU_SOURCE
#include <dlfcn.h>
#include <stdint.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

/* Every call here takes only integers and pointers, which 64-bit ABIs pass alike. */
typedef intptr_t word;
typedef word (*function)(word, word, word, word, word, word, word, word, word, word, word);
#define APPLY(f, a, b, c, d, e, g, h, i, j, k, l, ...) \
    (f)((word)(a), (word)(b), (word)(c), (word)(d), (word)(e), (word)(g), (word)(h), (word)(i), (word)(j), \
        (word)(k), (word)(l))
#define CALL(find, name, ...) \
    ({ static function known; if (!known) known = find(#name); APPLY(known, __VA_ARGS__, 0,0,0,0,0,0,0,0,0,0,0); })
#define GL(name, ...) CALL(from_gl, name, __VA_ARGS__)
#define EGL(name, ...) CALL(from_egl, name, __VA_ARGS__)
#define CL(name, ...) CALL(from_loader, name, __VA_ARGS__)
#define RUN(name, ...) require(!(int32_t)CL(name, __VA_ARGS__), #name)
#define MAKE(name, ...) require(CL(name, __VA_ARGS__, 0), #name)

enum { TEXTURE_2D = 0x0DE1, RGBA = 0x1908, RGBA8 = 0x8058, UNSIGNED_BYTE = 0x1401, ARRAY_BUFFER = 0x8892 };

static void *loader, *egl;
static word platform, device, display, gl_context, context, queue;

static word require(word result, const char *what) {
    if (!result) fprintf(stderr, "%s failed\n", what), exit(1);
    return result;
}

static function from_loader(const char *symbol) { return (function)require((word)dlsym(loader, symbol), symbol); }
static function from_egl(const char *symbol) { return (function)require((word)dlsym(egl, symbol), symbol); }
static function from_gl(const char *symbol) { return (function)require(EGL(eglGetProcAddress, symbol), symbol); }

/* An NVIDIA GPU if EGL lists one, else Mesa with no window. */
static void open_gl(void) {
    egl = (void *)require((word)dlopen("libEGL.so.1", RTLD_NOW), "loading libEGL.so.1");
    word devices[32];
    int32_t count = 0, attributes[] = {0x3098, 4, 0x30FB, 5, 0x30FD, 1, 0x3038};
    GL(eglQueryDevicesEXT, 32, devices, &count);
    for (int i = 0; i < count && !display; i++)
        if (strstr((char *)GL(eglQueryDeviceStringEXT, devices[i], 0x3055), "EGL_NV_device_cuda"))
            display = EGL(eglGetPlatformDisplay, 0x313F, devices[i], 0);
    if (!display) display = EGL(eglGetPlatformDisplay, 0x31DD, 0, 0);
    require((int32_t)EGL(eglInitialize, display, 0, 0), "eglInitialize");
    EGL(eglBindAPI, 0x30A2);
    gl_context = require(EGL(eglCreateContext, display, 0, 0, attributes), "eglCreateContext");
    require((int32_t)EGL(eglMakeCurrent, display, 0, 0, gl_context), "eglMakeCurrent");
}

/* A GPU if there is one. Returns whether it offers GL sharing. */
static int find_device(void) {
    word platforms[16], types[] = {4, 0xFFFFFFFF};
    uint32_t count = 0;
    static char extensions[1 << 16];
    RUN(clGetPlatformIDs, 16, platforms, &count);
    for (int type = 0; type < 2; type++)
        for (uint32_t i = 0; i < count && !device; i++)
            CL(clGetDeviceIDs, platform = platforms[i], types[type], 1, &device, 0);
    RUN(clGetDeviceInfo, device, 0x1030, sizeof extensions, extensions, 0);
    return strstr(extensions, "cl_khr_gl_sharing") != NULL;
}

static void open_context(int shares) {
    word properties[] = {0x1084, platform, shares ? 0x2008 : 0, gl_context, 0x2009, display, 0};
    context = MAKE(clCreateContext, properties, 1, &device, 0, 0);
    queue = MAKE(clCreateCommandQueue, context, device, 0);
}

static word build_kernel(const char *source, const char *name) {
    word program = MAKE(clCreateProgramWithSource, context, 1, &source, 0);
    RUN(clBuildProgram, program, 1, &device, "", 0, 0);
    word kernel = MAKE(clCreateKernel, program, name);
    RUN(clReleaseProgram, program);
    return kernel;
}
