/* The OpenCL program that layer.py times.
 *
 *     layer_client LOADER probe|launch|frames [copy]
 *
 * It prints one "name value" line for each thing that it measures; times are in microseconds.
 */
#include "layer_calls.h"

#include <time.h>

enum { WIDTH = 3840, HEIGHT = 2160, BUFFER_BYTES = 64 << 20, WARM_UP = 3, FRAMES = 21, BURSTS = 20, LAUNCHES = 200 };

static const char *source =
    "kernel void stamp(write_only image2d_t image, uint frame) {\n"
    "    int2 at = (int2)(get_global_id(0), get_global_id(1));\n"
    "    if ((at.x ^ at.y) & 32) write_imagef(image, at, (float4)(frame / 255.0f));\n"
    "}\n"
    "kernel void whole(global uint16 *words, uint frame) { words[get_global_id(0)] += 1; }\n"
    "kernel void sparse(global uint *words, uint frame) { words[get_global_id(0) * 1024] += 1; }\n";

static word kernel, memory;
static uint32_t name, frame, *host;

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

static size_t grid[3] = {1, 1, 1}, origin[3];

static void launch(void) {
    RUN(clSetKernelArg, kernel, 0, sizeof memory, &memory);
    RUN(clSetKernelArg, kernel, 1, sizeof frame, &frame);
    RUN(clEnqueueNDRangeKernel, queue, kernel, 2, 0, grid, 0, 0, 0, 0);
}

/* The quickest burst, since the driver's threads disturb the others. */
static double launches(void) {
    double least = 1e9;
    for (int burst = 0; burst < BURSTS; burst++) {
        double start = now();
        for (int i = 0; i < LAUNCHES; i++) launch();
        double taken = now() - start;
        least = taken < least ? taken : least;
        RUN(clFinish, queue);
    }
    return least / LAUNCHES;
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
    kernel = build_kernel(source, "stamp");
    grid[0] = WIDTH, grid[1] = HEIGHT;
    memory = shares ? MAKE(clCreateFromGLTexture, context, 2, TEXTURE_2D, 0, name)
                    : MAKE(clCreateImage, context, 2, format, shape, 0);
    printf("texture %f\n", median(shares ? shared_frame : copied_texture_frame));
    fill_host(1);
    GL(glGetTexImage, TEXTURE_2D, 0, RGBA, UNSIGNED_BYTE, host);
    for (uint32_t i = 0; i < WIDTH * HEIGHT; i++) {
        uint32_t expected = (i % WIDTH ^ i / WIDTH) & 32 ? (frame - 1) * 0x01010101u : i * 2654435761u;
        require(host[i] == expected, "checking the texture");
    }
    if (!shares) printf("texture-kernel %f\n", median(kernel_alone));
    RUN(clReleaseMemObject, memory);
}

/* The kernel adds 1 to one word in every `stride`, and takes `width` of those at a time. */
static void time_buffer(int shares, const char *kernel_name, uint32_t stride, uint32_t width) {
    fill_host(0);
    GL(glGenBuffers, 1, &name);
    GL(glBindBuffer, ARRAY_BUFFER, name);
    GL(glBufferData, ARRAY_BUFFER, BUFFER_BYTES, host, 0x88E8);
    kernel = build_kernel(source, kernel_name);
    grid[0] = BUFFER_BYTES / 4 / stride / width, grid[1] = 1;
    memory = shares ? MAKE(clCreateFromGLBuffer, context, 1, name) : MAKE(clCreateBuffer, context, 1, BUFFER_BYTES, 0);
    printf("%s %f\n", kernel_name, median(shares ? shared_frame : copied_buffer_frame));
    fill_host(1);
    GL(glGetBufferSubData, ARRAY_BUFFER, 0, BUFFER_BYTES, host);
    for (uint32_t i = 0; i < BUFFER_BYTES / 4; i++)
        require(host[i] == i * 2654435761u + (i % stride ? 0 : frame), "checking the buffer");
    if (!shares) printf("%s-kernel %f\n", kernel_name, median(kernel_alone));
    RUN(clReleaseMemObject, memory);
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
        kernel = build_kernel(source, "whole");
        memory = MAKE(clCreateBuffer, context, 1, 64, 0);
        printf("launch %f\n", median(launches));
        RUN(clReleaseMemObject, memory);
    } else {
        time_texture(shares);
        time_buffer(shares, "whole", 1, 16);
        time_buffer(shares, "sparse", 1024, 1);
    }
    RUN(clReleaseCommandQueue, queue);
    RUN(clReleaseContext, context);
    return 0;
}
