/* The OpenCL program that layer.py times. It needs no OpenCL, GL or EGL header, nor their development links.
 *
 *     layer_client LOADER probe|start|launch|texture|buffer [copy]
 *
 * It prints one "name value" line for each thing that it measures; times are in microseconds.
 */
#define _GNU_SOURCE
#include <dlfcn.h>
#include <stdint.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <time.h>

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

enum { WIDTH = 3840, HEIGHT = 2160, BUFFER_BYTES = 64 << 20, WARM_UP = 5, FRAMES = 41, LAUNCHES = 200 };
enum { TEXTURE_2D = 0x0DE1, RGBA = 0x1908, RGBA8 = 0x8058, UNSIGNED_BYTE = 0x1401, ARRAY_BUFFER = 0x8892 };

static const char *source =
    "kernel void stamp(write_only image2d_t image, uint frame) {\n"
    "    int2 at = (int2)(get_global_id(0), get_global_id(1));\n"
    "    if ((at.x ^ at.y) & 32) write_imagef(image, at, (float4)(frame / 255.0f));\n"
    "}\n"
    "kernel void count(global uint16 *words, uint frame) { words[get_global_id(0)] += 1; }\n";

static void *loader, *egl;
static word platform, device, display, gl_context, context, queue, kernel, memory;
static uint32_t name, frame, *host;

static word require(word result, const char *what) {
    if (!result) fprintf(stderr, "layer_client: %s failed\n", what), exit(1);
    return result;
}

static function from_loader(const char *symbol) { return (function)require((word)dlsym(loader, symbol), symbol); }
static function from_egl(const char *symbol) { return (function)require((word)dlsym(egl, symbol), symbol); }
static function from_gl(const char *symbol) { return (function)require(EGL(eglGetProcAddress, symbol), symbol); }

static double now(void) {
    struct timespec time;
    clock_gettime(CLOCK_MONOTONIC, &time);
    return time.tv_sec * 1e6 + time.tv_nsec / 1e3;
}

static int ascending(const void *a, const void *b) { return (*(double *)a > *(double *)b) - (*(double *)a < *(double *)b); }

static double median(double (*measure)(void)) {
    double times[WARM_UP + FRAMES];
    for (frame = 0; frame < WARM_UP + FRAMES; frame++) times[frame] = measure();
    qsort(times + WARM_UP, FRAMES, sizeof *times, ascending);
    return times[WARM_UP + FRAMES / 2];
}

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

static void build(const char *kernel_name) {
    word program = MAKE(clCreateProgramWithSource, context, 1, &source, 0);
    RUN(clBuildProgram, program, 1, &device, "", 0, 0);
    kernel = MAKE(clCreateKernel, program, kernel_name);
}

static size_t grid[3] = {1, 1, 1}, origin[3];

static void launch(void) {
    RUN(clSetKernelArg, kernel, 0, sizeof memory, &memory);
    RUN(clSetKernelArg, kernel, 1, sizeof frame, &frame);
    RUN(clEnqueueNDRangeKernel, queue, kernel, 2, 0, grid, 0, 0, 0, 0);
}

static double launches(void) {
    double start = now();
    for (int i = 0; i < LAUNCHES; i++) launch();
    double taken = now() - start;
    RUN(clFinish, queue);
    return taken / LAUNCHES;
}

static double kernel_alone(void) {
    double start = now();
    launch();
    RUN(clFinish, queue);
    return now() - start;
}

static double shared_frame(void) {
    double start = now();
    RUN(clEnqueueAcquireGLObjects, queue, 1, &memory, 0, 0, 0);
    launch();
    RUN(clEnqueueReleaseGLObjects, queue, 1, &memory, 0, 0, 0);
    GL(glFinish, 0);
    return now() - start;
}

static double copied_texture_frame(void) {
    double start = now();
    GL(glGetTexImage, TEXTURE_2D, 0, RGBA, UNSIGNED_BYTE, host);
    RUN(clEnqueueWriteImage, queue, memory, 0, origin, grid, 0, 0, host, 0, 0, 0);
    launch();
    RUN(clEnqueueReadImage, queue, memory, 1, origin, grid, 0, 0, host, 0, 0, 0);
    GL(glTexSubImage2D, TEXTURE_2D, 0, 0, 0, WIDTH, HEIGHT, RGBA, UNSIGNED_BYTE, host);
    GL(glFinish, 0);
    return now() - start;
}

static double copied_buffer_frame(void) {
    double start = now();
    GL(glGetBufferSubData, ARRAY_BUFFER, 0, BUFFER_BYTES, host);
    RUN(clEnqueueWriteBuffer, queue, memory, 0, 0, BUFFER_BYTES, host, 0, 0, 0);
    launch();
    RUN(clEnqueueReadBuffer, queue, memory, 1, 0, BUFFER_BYTES, host, 0, 0, 0);
    GL(glBufferSubData, ARRAY_BUFFER, 0, BUFFER_BYTES, host);
    GL(glFinish, 0);
    return now() - start;
}

static void fill_host(uint32_t salt) {
    host = host ? host : malloc(BUFFER_BYTES);
    for (uint32_t i = 0; i < BUFFER_BYTES / 4; i++) host[i] = i * 2654435761u + salt;
}

static void time_texture(int shares) {
    uint32_t format[] = {0x10B5, 0x10D2};
    size_t shape[10] = {0x10F1, WIDTH, HEIGHT};
    fill_host(0);
    GL(glGenTextures, 1, &name);
    GL(glBindTexture, TEXTURE_2D, name);
    GL(glTexStorage2D, TEXTURE_2D, 1, RGBA8, WIDTH, HEIGHT);
    GL(glTexSubImage2D, TEXTURE_2D, 0, 0, 0, WIDTH, HEIGHT, RGBA, UNSIGNED_BYTE, host);
    build("stamp");
    grid[0] = WIDTH, grid[1] = HEIGHT;
    memory = shares ? MAKE(clCreateFromGLTexture, context, 2, TEXTURE_2D, 0, name)
                    : MAKE(clCreateImage, context, 2, format, shape, 0);
    printf("frame %f\n", median(shares ? shared_frame : copied_texture_frame));
    fill_host(1);
    GL(glGetTexImage, TEXTURE_2D, 0, RGBA, UNSIGNED_BYTE, host);
    for (uint32_t i = 0; i < WIDTH * HEIGHT; i++) {
        uint32_t expected = (i % WIDTH ^ i / WIDTH) & 32 ? (frame - 1) * 0x01010101u : i * 2654435761u;
        require(host[i] == expected, "checking the texture");
    }
    if (!shares) printf("kernel %f\n", median(kernel_alone));
}

static void time_buffer(int shares) {
    fill_host(0);
    GL(glGenBuffers, 1, &name);
    GL(glBindBuffer, ARRAY_BUFFER, name);
    GL(glBufferData, ARRAY_BUFFER, BUFFER_BYTES, host, 0x88E8);
    build("count");
    grid[0] = BUFFER_BYTES / 64;
    memory = shares ? MAKE(clCreateFromGLBuffer, context, 1, name) : MAKE(clCreateBuffer, context, 1, BUFFER_BYTES, 0);
    printf("frame %f\n", median(shares ? shared_frame : copied_buffer_frame));
    fill_host(1);
    GL(glGetBufferSubData, ARRAY_BUFFER, 0, BUFFER_BYTES, host);
    for (uint32_t i = 0; i < BUFFER_BYTES / 4; i++) require(host[i] == i * 2654435761u + frame, "checking the buffer");
    if (!shares) printf("kernel %f\n", median(kernel_alone));
}

/* With a third argument, it copies through the host even where the device offers sharing. */
int main(int count, char **words) {
    require(count >= 3, "reading the arguments");
    loader = (void *)require((word)dlopen(words[1], RTLD_NOW), "loading OpenCL");
    open_gl();
    double start = now();
    int shares = find_device() && count == 3;
    open_context(shares);
    printf("start %f\nshares %d\n", now() - start, shares);
    if (!strcmp(words[2], "probe")) {
        char device_name[256];
        RUN(clGetDeviceInfo, device, 0x102B, sizeof device_name, device_name, 0);
        printf("graphics %s\ncompute %s\n", (char *)GL(glGetString, 0x1F01), device_name);
    } else if (!strcmp(words[2], "launch")) {
        build("count");
        memory = MAKE(clCreateBuffer, context, 1, 64, 0);
        printf("launch %f\n", median(launches));
    } else if (!strcmp(words[2], "texture")) {
        time_texture(shares);
    } else if (!strcmp(words[2], "buffer")) {
        time_buffer(shares);
    }
    if (memory) RUN(clReleaseMemObject, memory);
    RUN(clReleaseCommandQueue, queue);
    RUN(clReleaseContext, context);
    return 0;
}
