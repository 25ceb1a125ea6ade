/* A plain C program that uses cl_khr_gl_sharing, and checks what it gets: client LOADER CASE */
#include "../../benchmarks/layer_calls.h"

#include <dirent.h>
#include <execinfo.h>
#include <locale.h>
#include <pthread.h>
#include <signal.h>
#include <unistd.h>

enum { COUNT = 64, RED = 0x1903, RG = 0x8227, R8 = 0x8229, RG8 = 0x822B, SRGB8_ALPHA8 = 0x8C43 };
enum { MEM_FLAGS = 0x1101, MEM_SIZE = 0x1102, MEM_HOST_PTR = 0x1103, MEM_REFERENCES = 0x1105, MEM_CONTEXT = 0x1106 };
enum { EVENT_QUEUE = 0x11D0, EVENT_COMMAND = 0x11D1, EVENT_REFERENCES = 0x11D2, EVENT_STATUS = 0x11D3 };
enum { CONTEXT_REFERENCES = 0x1080, CONTEXT_PROPERTIES = 0x1082, READ_WRITE = 1, READ_ONLY = 4 };
enum { DEVICE_TYPE = 0x1000, DEFAULT = 1, CPU = 2, GPU = 4, ALL = 0xFFFFFFFF };

/* For the report of a crash. */
static const char *volatile step = "starting";
static volatile int step_line;
#undef CL
#undef GL
#define CL(name, ...) (step = #name, step_line = __LINE__, CALL(from_loader, name, __VA_ARGS__))
#define GL(name, ...) (step = #name, step_line = __LINE__, CALL(from_gl, name, __VA_ARGS__))

#define SAME(actual, expected) same((word)(actual), (word)(expected), #actual, __LINE__)
#define GIVES(code, name, ...) SAME((int32_t)CL(name, __VA_ARGS__), code)
#define REFUSES(code, name, ...) ({ int32_t error = 0; SAME(CL(name, __VA_ARGS__, &error), 0); SAME(error, code); })
#define ASK(name, handle, parameter) ({ word value = 0; RUN(name, handle, parameter, sizeof value, &value, 0); value; })
#define ACQUIRE(...) RUN(clEnqueueAcquireGLObjects, queue, 1, __VA_ARGS__)
#define RELEASE(...) RUN(clEnqueueReleaseGLObjects, queue, 1, __VA_ARGS__)

static uint32_t name;
static word memory, kernel;

static void same(word actual, word expected, const char *what, int line) {
    if (actual != expected) fprintf(stderr, "line %d: %s is %ld, not %ld\n", line, what, actual, expected), exit(1);
}

static void report_crash(int number) {
    void *frames[40];
    const char *thread = getpid() == gettid() ? "the main" : "another";
    dprintf(2, "signal %d on %s thread, after line %d: %s\n", number, thread, step_line, step);
    backtrace_symbols_fd(frames, backtrace(frames, 40), 2);
    signal(number, SIG_DFL);
}

static void share_buffer(void) {
    uint32_t words[COUNT];
    for (int i = 0; i < COUNT; i++) words[i] = i;
    GL(glGenBuffers, 1, &name);
    GL(glBindBuffer, ARRAY_BUFFER, name);
    GL(glBufferData, ARRAY_BUFFER, sizeof words, words, 0x88E8);
    memory = MAKE(clCreateFromGLBuffer, context, READ_WRITE, name);
}

static void add_one(void) {
    size_t count = COUNT;
    if (!kernel) kernel = build_kernel("kernel void add(global uint *words) { words[get_global_id(0)]++; }", "add");
    RUN(clSetKernelArg, kernel, 0, sizeof memory, &memory);
    RUN(clEnqueueNDRangeKernel, queue, kernel, 1, 0, &count, 0, 0, 0, 0);
}

static void expect_added(uint32_t amount) {
    uint32_t words[COUNT];
    GL(glGetBufferSubData, ARRAY_BUFFER, 0, sizeof words, words);
    for (int i = 0; i < COUNT; i++) SAME(words[i], i + amount);
    SAME((uint32_t)GL(glGetError, 0), 0);
}

static void frames(void) {
    share_buffer();
    for (int frame = 1; frame <= 3; frame++) {
        ACQUIRE(&memory, 0, 0, 0);
        add_one();
        RELEASE(&memory, 0, 0, 0);
        expect_added(frame);
    }
}

/* Inverts level 1 of a texture, which is 5×3. The image may have more channels than the texture. */
static void invert(int internal, int layout, size_t channels) {
    uint8_t stored[15 * 4], seen[15 * 4];
    size_t origin[3] = {0}, region[3] = {5, 3, 1};
    for (size_t i = 0; i < sizeof stored; i++) stored[i] = i * 37;
    GL(glPixelStorei, 0x0CF5, 1), GL(glPixelStorei, 0x0D05, 1);
    GL(glGenTextures, 1, &name);
    GL(glBindTexture, TEXTURE_2D, name);
    GL(glTexStorage2D, TEXTURE_2D, 2, internal, 10, 6);
    GL(glTexSubImage2D, TEXTURE_2D, 1, 0, 0, 5, 3, layout, UNSIGNED_BYTE, stored);
    memory = MAKE(clCreateFromGLTexture, context, READ_WRITE, TEXTURE_2D, 1, name);
    SAME(ASK(clGetImageInfo, memory, 0x1114), 5);
    SAME(ASK(clGetGLTextureInfo, memory, 0x2005), 1);
    size_t texel = ASK(clGetImageInfo, memory, 0x1111);
    ACQUIRE(&memory, 0, 0, 0);
    RUN(clEnqueueReadImage, queue, memory, 1, origin, region, 0, 0, seen, 0, 0, 0);
    for (size_t i = 0; i < 15 * channels; i++) SAME(seen[i / channels * texel + i % channels], stored[i]);
    for (size_t i = 0; i < sizeof seen; i++) seen[i] = ~seen[i];
    RUN(clEnqueueWriteImage, queue, memory, 1, origin, region, 0, 0, seen, 0, 0, 0);
    RELEASE(&memory, 0, 0, 0);
    GL(glGetTexImage, TEXTURE_2D, 1, layout, UNSIGNED_BYTE, seen);
    for (size_t i = 0; i < 15 * channels; i++) SAME(seen[i], (uint8_t)~stored[i]);
    RUN(clReleaseMemObject, memory);
}

static void textures(void) {
    invert(R8, RED, 1), invert(RG8, RG, 2), invert(RGBA8, RGBA, 4), invert(SRGB8_ALPHA8, RGBA, 4);
    REFUSES(-62, clCreateFromGLTexture, context, READ_WRITE, TEXTURE_2D, 2, name);
    REFUSES(-62, clCreateFromGLTexture2D, context, READ_WRITE, TEXTURE_2D, -1, name);
    REFUSES(-30, clCreateFromGLTexture3D, context, READ_WRITE, TEXTURE_2D, 0, name);
    memory = MAKE(clCreateFromGLTexture2D, context, READ_ONLY, TEXTURE_2D, 0, name);
    SAME(ASK(clGetMemObjectInfo, memory, MEM_FLAGS), READ_ONLY);
    word room;
    GIVES(-30, clGetGLTextureInfo, memory, 0x2004, 3, &room, 0);
    GIVES(-30, clGetGLTextureInfo, memory, 0x2004, 0, 0, 0);
    GIVES(-30, clGetGLTextureInfo, memory, 0x7777, 8, &room, 0);
}

static void errors(void) {
    word plain = MAKE(clCreateContext, 0, 1, &device, 0, 0), own = MAKE(clCreateBuffer, context, READ_WRITE, 4, 0);
    word plain_queue = MAKE(clCreateCommandQueue, plain, device, 0), nothing = 0;
    word alone[] = {0x2009, display, 0}, twice[] = {0x2008, gl_context, 0x2009, display, 0x2009, display, 0};
    share_buffer();
    REFUSES(-1000, clCreateContext, alone, 1, &device, 0, 0);
    REFUSES(-64, clCreateContext, twice, 1, &device, 0, 0);
    twice[4] = 0;
    REFUSES(-30, clCreateContext, twice, 1, &device, 0, &nothing);
    REFUSES(-34, clCreateFromGLBuffer, plain, READ_WRITE, name);
    REFUSES(-30, clCreateFromGLBuffer, context, READ_WRITE | READ_ONLY, name);
    REFUSES(-60, clCreateFromGLBuffer, context, READ_WRITE, 0);
    REFUSES(-60, clCreateFromGLRenderbuffer, context, READ_WRITE, 77);
    SAME(CL(clCreateFromGLBuffer, context, READ_WRITE, 77, 0), 0);
    GIVES(-60, clGetGLObjectInfo, own, 0, 0);
    GIVES(-60, clGetGLTextureInfo, memory, 0x2004, 8, &nothing, 0);
    GIVES(0, clEnqueueAcquireGLObjects, queue, 0, 0, 0, 0, 0);
    GIVES(-30, clEnqueueAcquireGLObjects, queue, 1, 0, 0, 0, 0);
    GIVES(-30, clEnqueueAcquireGLObjects, queue, 0, &memory, 0, 0, 0);
    GIVES(-57, clEnqueueAcquireGLObjects, queue, 1, &memory, 1, 0, 0);
    GIVES(-57, clEnqueueAcquireGLObjects, queue, 1, &memory, 0, &nothing, 0);
    GIVES(-57, clEnqueueAcquireGLObjects, queue, 1, &memory, 1, &nothing, 0);
    GIVES(-36, clEnqueueAcquireGLObjects, 0, 1, &memory, 0, 0, 0);
    GIVES(-38, clEnqueueAcquireGLObjects, queue, 1, &nothing, 0, 0, 0);
    GIVES(-60, clEnqueueAcquireGLObjects, queue, 1, &own, 0, 0, 0);
    GIVES(-34, clEnqueueAcquireGLObjects, plain_queue, 1, &memory, 0, 0, 0);
    GIVES(-59, clEnqueueReleaseGLObjects, queue, 1, &memory, 0, 0, 0);
    expect_added(0);
}

static void queries(void) {
    word given[] = {0x1084, platform, 0x2008, gl_context, 0x2009, display, 0}, answer[16];
    size_t size;
    RUN(clGetContextInfo, context, CONTEXT_PROPERTIES, sizeof answer, answer, &size);
    SAME(size, sizeof given), SAME(memcmp(answer, given, size), 0);
    GIVES(-30, clGetContextInfo, context, CONTEXT_PROPERTIES, 8, answer, 0);

    function ask = (function)CL(clGetExtensionFunctionAddressForPlatform, platform, "clGetGLContextInfoKHR");
    SAME((int32_t)APPLY(ask, given, 0x2006, sizeof answer, answer, &size, 0, 0, 0, 0, 0, 0), 0);
    SAME(size, sizeof device), SAME(answer[0], device);
    SAME((int32_t)APPLY(ask, given, 0x2007, 4, answer, 0, 0, 0, 0, 0, 0, 0), -30);

    uint32_t type, named;
    share_buffer();
    RUN(clGetGLObjectInfo, memory, &type, &named);
    SAME(type, 0x2000), SAME(named, name);
    SAME(ASK(clGetMemObjectInfo, memory, MEM_FLAGS), READ_WRITE);
    SAME(ASK(clGetMemObjectInfo, memory, MEM_SIZE), COUNT * 4);
    SAME(ASK(clGetMemObjectInfo, memory, MEM_HOST_PTR), 0);
    SAME(ASK(clGetMemObjectInfo, memory, MEM_CONTEXT), context);
}

static void advertised(void) {
    static char text[1 << 16];
    static struct { uint32_t version; char name[64]; } listed[256];
    size_t size;
    RUN(clGetDeviceInfo, device, 0x1030, sizeof text, text, &size);
    SAME(size, strlen(text) + 1), puts(text);
    RUN(clGetPlatformInfo, platform, 0x0904, sizeof text, text, 0);
    puts(text);
    RUN(clGetDeviceInfo, device, 0x1060, sizeof listed, listed, &size);
    for (size_t i = 0; i < size / sizeof *listed; i++) printf("%s ", listed[i].name);
    puts("");
}

static void note_freed(word handle, int *flag) { *(volatile int *)flag = handle != 0; }

static void references(void) {
    static int freed;
    share_buffer();
    RUN(clSetMemObjectDestructorCallback, memory, note_freed, &freed);
    SAME(ASK(clGetMemObjectInfo, memory, MEM_REFERENCES), 1);
    RUN(clRetainMemObject, memory), RUN(clRetainContext, context);
    SAME(ASK(clGetMemObjectInfo, memory, MEM_REFERENCES), 2);
    SAME(ASK(clGetContextInfo, context, CONTEXT_REFERENCES), 2);
    RUN(clReleaseMemObject, memory), RUN(clReleaseContext, context);
    SAME(ASK(clGetContextInfo, context, CONTEXT_REFERENCES), 1);

    /* The queue and the object keep the context alive. */
    RUN(clReleaseContext, context);
    ACQUIRE(&memory, 0, 0, 0);
    RELEASE(&memory, 0, 0, 0);
    RUN(clFinish, queue);
    SAME(freed, 0);
    RUN(clReleaseMemObject, memory);
    for (int tries = 0; tries < 10000 && !*(volatile int *)&freed; tries++) usleep(1000);
    SAME(freed, 1);
    RUN(clReleaseCommandQueue, queue);
    expect_added(0);
}

static void events(void) {
    word gate = MAKE(clCreateUserEvent, context), made[2];
    share_buffer();
    ACQUIRE(&memory, 1, &gate, &made[0]);
    add_one();
    RELEASE(&memory, 0, 0, &made[1]);
    for (int i = 0; i < 2; i++) {
        SAME(ASK(clGetEventInfo, made[i], EVENT_COMMAND), 0x11FF + i);
        SAME(ASK(clGetEventInfo, made[i], EVENT_QUEUE), queue);
        SAME((int32_t)ASK(clGetEventInfo, made[i], EVENT_STATUS) > 0, 1);
    }
    GIVES(-58, clSetUserEventStatus, made[0], 0);
    RUN(clSetUserEventStatus, gate, 0);
    expect_added(1);
    RUN(clWaitForEvents, 2, made);

    word idle = MAKE(clCreateUserEvent, context);
    SAME(ASK(clGetEventInfo, idle, EVENT_COMMAND), 0x1204);
    SAME(ASK(clGetEventInfo, idle, EVENT_REFERENCES), 1);
    RUN(clSetUserEventStatus, idle, 0);
    RUN(clFinish, queue);
}

static void *work_without_gl(void *sync) {
    function wrap = (function)CL(clGetExtensionFunctionAddressForPlatform, platform, "clCreateEventFromGLsyncKHR");
    word fence = require(APPLY(wrap, context, sync, 0, 0, 0, 0, 0, 0, 0, 0, 0), "clCreateEventFromGLsyncKHR");
    SAME(ASK(clGetEventInfo, fence, EVENT_COMMAND), 0x200D);
    SAME(ASK(clGetEventInfo, fence, EVENT_QUEUE), 0);
    for (int frame = 0; frame < 5; frame++) {
        ACQUIRE(&memory, 1, &fence, 0);
        add_one();
        RELEASE(&memory, 0, 0, 0);
    }
    RUN(clFinish, queue);
    RUN(clReleaseMemObject, memory);
    return NULL;
}

static void threads(void) {
    pthread_t thread;
    share_buffer();
    word sync = GL(glFenceSync, 0x9117, 0);
    GL(glFlush, 0);
    pthread_create(&thread, NULL, work_without_gl, (void *)sync);
    pthread_join(thread, NULL);
    expect_added(5);
}

static word fence_event(void) {
    function wrap = (function)CL(clGetExtensionFunctionAddressForPlatform, platform, "clCreateEventFromGLsyncKHR");
    return require(APPLY(wrap, context, GL(glFenceSync, 0x9117, 0), 0, 0, 0, 0, 0, 0, 0, 0, 0), "wrapping a fence");
}

/* OpenCL 1.1's way to wait. */
static void waits(void) {
    word plain = MAKE(clCreateContext, 0, 1, &device, 0, 0), foreign = MAKE(clCreateUserEvent, plain), nothing = 0;
    word gate = MAKE(clCreateUserEvent, context), behind;
    share_buffer();
    word fence = fence_event();
    RUN(clEnqueueWaitForEvents, queue, 1, &fence);
    ACQUIRE(&memory, 0, 0, 0);
    add_one();
    RELEASE(&memory, 0, 0, 0);
    expect_added(1);

    RUN(clEnqueueWaitForEvents, queue, 1, &gate);
    RUN(clEnqueueMarker, queue, &behind);
    RUN(clFlush, queue);
    usleep(50000);
    SAME((int32_t)ASK(clGetEventInfo, behind, EVENT_STATUS) > 0, 1);
    RUN(clSetUserEventStatus, gate, 0);
    RUN(clWaitForEvents, 1, &behind);

    GIVES(-30, clEnqueueWaitForEvents, queue, 0, 0);
    GIVES(-30, clEnqueueWaitForEvents, queue, 1, 0);
    GIVES(-58, clEnqueueWaitForEvents, queue, 1, &nothing);
    GIVES(-34, clEnqueueWaitForEvents, queue, 1, &foreign);
}

static void outlast_the_grace(void *unused) { usleep(1300000); }

/* A slow command, beside a user event that holds up another queue. */
static void slow(void) {
    word gate = MAKE(clCreateUserEvent, context), other = MAKE(clCreateCommandQueue, context, device, 0);
    share_buffer();
    RUN(clEnqueueMarkerWithWaitList, other, 1, &gate, 0);
    ACQUIRE(&memory, 0, 0, 0);
    RUN(clEnqueueNativeKernel, queue, outlast_the_grace, &gate, sizeof gate, 0, 0, 0, 0, 0, 0);
    add_one();
    RELEASE(&memory, 0, 0, 0);
    expect_added(1);
    RUN(clSetUserEventStatus, gate, 0);
    RUN(clFinish, other);
}

/* The user event holds the release up by way of two other queues: through a wait list, and through the object. */
static void held_up(void) {
    word gate = MAKE(clCreateUserEvent, context), own = MAKE(clCreateBuffer, context, READ_WRITE, 4, 0), mapped, added;
    word first = MAKE(clCreateCommandQueue, context, device, 0), second = MAKE(clCreateCommandQueue, context, device, 0);
    size_t count = COUNT;
    share_buffer();
    ACQUIRE(&memory, 0, 0, 0);
    add_one();
    RUN(clFinish, queue);
    MAKE(clEnqueueMapBuffer, first, own, 0, 1, 0, 4, 1, &gate, &mapped);
    RUN(clEnqueueNDRangeKernel, second, kernel, 1, 0, &count, 0, 1, &mapped, &added);
    RUN(clEnqueueReleaseGLObjects, second, 1, &memory, 0, 0, 0);
    ACQUIRE(&memory, 0, 0, 0);
    add_one();
    RELEASE(&memory, 0, 0, 0);
    RUN(clSetUserEventStatus, gate, 0);
    expect_added(3);
}

/* The layer never sees the wait lists of an extension's function. One called through the driver's table stands in. */
static void held_up_unseen(void) {
    word gate = MAKE(clCreateUserEvent, context);
    CL(clGetExtensionFunctionAddressForPlatform, platform, "clEnqueueCommandBufferKHR");
    share_buffer();
    ACQUIRE(&memory, 0, 0, 0);
    function barrier = (*(function **)queue)[106];
    SAME((int32_t)APPLY(barrier, queue, 1, &gate, 0, 0, 0, 0, 0, 0, 0, 0), 0);
    add_one();
    RELEASE(&memory, 0, 0, 0);
    RUN(clSetUserEventStatus, gate, 0);
    expect_added(1);
}

static void unreleased(void) {
    share_buffer();
    ACQUIRE(&memory, 0, 0, 0);
    GIVES(-59, clEnqueueAcquireGLObjects, queue, 1, &memory, 0, 0, 0);
}

static void no_gpu(void) {
    word found, named[] = {0x1084, platform, 0};
    int32_t error;
    SAME(ASK(clGetDeviceInfo, device, DEVICE_TYPE) & ~DEFAULT, CPU);
    GIVES(-1, clGetDeviceIDs, platform, GPU, 1, &found, 0);
    GIVES(-1, clGetDeviceIDs, platform, GPU, 1, &found, 0);
    CL(clCreateContextFromType, named, GPU, 0, 0, &error);
    SAME(error, -1);
}

static void as_gpu(void) {
    word found = 0, plain[] = {0x1084, platform, 0}, sharing[] = {0x1084, platform, 0x2008, gl_context, 0x2009, display, 0};
    uint32_t count = 0;
    SAME(ASK(clGetDeviceInfo, device, DEVICE_TYPE) & ~DEFAULT, GPU);
    RUN(clGetDeviceIDs, platform, GPU, 1, &found, &count);
    SAME(found, device), SAME(count, 1);
    GIVES(-30, clGetDeviceIDs, platform, GPU, 0, &found, 0);
    GIVES(-1, clGetDeviceIDs, platform, CPU, 1, &found, 0);
    RUN(clGetDeviceIDs, platform, DEFAULT, 1, &found, 0);
    REFUSES(-1, clCreateContextFromType, plain, CPU, 0, 0);
    SAME(ASK(clGetContextInfo, MAKE(clCreateContextFromType, plain, GPU, 0, 0), 0x1081), device);
    context = MAKE(clCreateContextFromType, sharing, GPU, 0, 0);
    queue = MAKE(clCreateCommandQueue, context, device, 0);
    frames();
}

/* The specification leaves this order undefined, yet programs often end this way. */
static void tear_gl_down_first(void) {
    EGL(eglMakeCurrent, display, 0, 0, 0), EGL(eglDestroyContext, display, gl_context), EGL(eglTerminate, display);
    RUN(clReleaseMemObject, memory), RUN(clReleaseCommandQueue, queue), RUN(clReleaseContext, context);
}

static void gl_ends_first(void) { frames(), tear_gl_down_first(); }

static void gl_ends_under_the_worker(void) {
    threads();
    share_buffer();
    ACQUIRE(&memory, 0, 0, 0);
    tear_gl_down_first();
}

static int threads_with_worker;

static int count_threads(void) {
    struct dirent **tasks;
    return scandir("/proc/self/task", &tasks, NULL, NULL);
}

static void at_exit(void) {
    ACQUIRE(&memory, 0, 0, 0);
    RELEASE(&memory, 0, 0, 0);
    RUN(clReleaseMemObject, memory);
    puts("released at exit");
}

/* Runs where a driver's handler would: it is added before the worker starts. */
static void after_the_layer(void) {
    for (int tries = 0; tries < 5000 && count_threads() >= threads_with_worker; tries++) usleep(1000);
    SAME(count_threads() < threads_with_worker, 1);
    EGL(eglMakeCurrent, display, 0, 0, 0);
    at_exit();
    RUN(clFinish, queue);
}

static void exiting_with_a_worker(void) {
    atexit(after_the_layer);
    events();
    threads_with_worker = count_threads();
}

static void exiting(void) {
    frames();
    atexit(at_exit);
    exit(7);
}

/* What starting Python would usually change. The drivers are loaded first, since they change some of it too. */
static void describe_process(char text[256]) {
    struct sigaction interrupt, broken_pipe;
    sigaction(SIGINT, NULL, &interrupt), sigaction(SIGPIPE, NULL, &broken_pipe);
    const char *type = getenv("LC_CTYPE"), *blas = getenv("OPENBLAS_NUM_THREADS");
    snprintf(text, 256, "%s %s %s %p %p", setlocale(LC_CTYPE, NULL), type ? type : "", blas ? blas : "",
             (void *)interrupt.sa_handler, (void *)broken_pipe.sa_handler);
}

static void undisturbed(void) {
    char before[256], after[256];
    word platforms[16], first;
    uint32_t count;
    RUN(clGetPlatformIDs, 16, platforms, &count);
    for (uint32_t i = 0; i < count; i++) CL(clGetDeviceIDs, platforms[i], 0xFFFFFFFF, 1, &first, 0);
    SAME(dlsym(RTLD_DEFAULT, "Py_IsInitialized"), 0);
    describe_process(before);
    SAME(find_device(), 1);
    describe_process(after);
    printf("%s\n%s\n", before, after);
    SAME(strcmp(before, after), 0);
}

/* Asking for a GPU where there is none would make the layer speak, so this goes by each device's own type. */
static void choose_device(void) {
    word platforms[16], first;
    uint32_t count = 0;
    RUN(clGetPlatformIDs, 16, platforms, &count);
    for (uint32_t i = count; i--;)
        if (!(int32_t)CL(clGetDeviceIDs, platforms[i], ALL, 1, &first, 0))
            if (!device || ASK(clGetDeviceInfo, first, DEVICE_TYPE) & GPU || !(ASK(clGetDeviceInfo, device, DEVICE_TYPE) & GPU))
                platform = platforms[i], device = first;
}

int main(int count, char **words) {
    static const struct { const char *name; void (*run)(void); } cases[] = {
        {"frames", frames}, {"textures", textures}, {"errors", errors}, {"queries", queries}, {"events", events},
        {"advertised", advertised}, {"references", references}, {"threads", threads}, {"exiting", exiting},
        {"as_gpu", as_gpu}, {"no_gpu", no_gpu}, {"waits", waits}, {"slow", slow}, {"held_up", held_up},
        {"held_up_unseen", held_up_unseen},
        {"unreleased", unreleased}, {"exiting_with_a_worker", exiting_with_a_worker},
        {"gl_ends_first", gl_ends_first}, {"gl_ends_under_the_worker", gl_ends_under_the_worker},
    };
    require(count == 3, "reading the arguments");
    loader = (void *)require((word)dlopen(words[1], RTLD_NOW), "loading OpenCL");
    if (!strcmp(words[2], "undisturbed")) return undisturbed(), 0;
    choose_device();
    require(find_device(), "finding cl_khr_gl_sharing");
    open_gl();
    open_context(1);
    signal(SIGSEGV, report_crash);
    for (size_t i = 0; i < sizeof cases / sizeof *cases; i++)
        if (!strcmp(words[2], cases[i].name)) return cases[i].run(), step = "exit", 0;
    return 2;
}
