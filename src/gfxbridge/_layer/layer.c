/* An OpenCL layer whose logic is Python. This file starts or joins the interpreter, and routes calls to it.
 *
 * It includes no OpenCL or Python header, so it builds wherever there is a C compiler. Every OpenCL call
 * that it catches takes only integers and pointers, which 64-bit ABIs pass alike.
 */
#define _GNU_SOURCE
#include <stdint.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

typedef intptr_t word;
typedef char the_layer_needs_a_64_bit_system[sizeof(word) == 8 ? 1 : -1];

/* The calls that we catch: dispatch slot, name, number of arguments, and when Python has to see it.
 * ALWAYS starts Python if need be, and WATCHED is for calls about a handle that Python has a record of.
 * CREATOR and COMMAND mark the sharing calls, by how they report an error. */
#define ENTRIES(X) \
    X(1, clGetPlatformInfo, 5, ASKS_FOR(0x0904, 0x0907)) \
    X(2, clGetDeviceIDs, 5, ASKS_BY_TYPE) \
    X(3, clGetDeviceInfo, 5, ASKS_FOR_OR(0x1030, 0x1060, (uint32_t)b == CL_DEVICE_TYPE && shows_cpus_as_gpus())) \
    X(4, clCreateContext, 6, ALWAYS) \
    X(5, clCreateContextFromType, 5, ALWAYS) \
    X(6, clRetainContext, 1, WATCHED) \
    X(7, clReleaseContext, 1, WATCHED) \
    X(8, clGetContextInfo, 5, WATCHED_OR(asks_for_direct3d(b))) \
    X(17, clRetainMemObject, 1, WATCHED) \
    X(18, clReleaseMemObject, 1, WATCHED) \
    X(20, clGetMemObjectInfo, 5, WATCHED_OR(asks_for_direct3d(b))) \
    X(21, clGetImageInfo, 5, WATCHED_OR(asks_for_direct3d(b))) \
    X(42, clGetEventInfo, 5, WATCHED) \
    X(63, clEnqueueWaitForEvents, 3, USES(1)) \
    X(65, clGetExtensionFunctionAddress, 1, ALWAYS) \
    X(84, clCreateUserEvent, 2, WATCHED) \
    X(85, clSetUserEventStatus, 2, WATCHED) \
    X(107, clGetExtensionFunctionAddressForPlatform, 2, ALWAYS) \
    X(66, clCreateFromGLBuffer, 4, CREATOR(d)) \
    X(67, clCreateFromGLTexture2D, 6, CREATOR(f)) \
    X(68, clCreateFromGLTexture3D, 6, CREATOR(f)) \
    X(69, clCreateFromGLRenderbuffer, 4, CREATOR(d)) \
    X(70, clGetGLObjectInfo, 3, COMMAND) \
    X(71, clGetGLTextureInfo, 5, COMMAND) \
    X(72, clEnqueueAcquireGLObjects, 6, COMMAND) \
    X(73, clEnqueueReleaseGLObjects, 6, COMMAND) \
    X(74, clGetGLContextInfoKHR, 5, COMMAND) \
    X(92, clCreateEventFromGLsyncKHR, 3, CREATOR(c)) \
    X(108, clCreateFromGLTexture, 6, CREATOR(f))

#ifdef _WIN32
#define DIRECT3D_ENTRIES(X) \
    X(75, clGetDeviceIDsFromD3D10KHR, 7, COMMAND) \
    X(76, clCreateFromD3D10BufferKHR, 4, CREATOR(d)) \
    X(77, clCreateFromD3D10Texture2DKHR, 5, CREATOR(e)) \
    X(78, clCreateFromD3D10Texture3DKHR, 5, CREATOR(e)) \
    X(79, clEnqueueAcquireD3D10ObjectsKHR, 6, COMMAND) \
    X(80, clEnqueueReleaseD3D10ObjectsKHR, 6, COMMAND) \
    X(109, clGetDeviceIDsFromD3D11KHR, 7, COMMAND) \
    X(110, clCreateFromD3D11BufferKHR, 4, CREATOR(d)) \
    X(111, clCreateFromD3D11Texture2DKHR, 5, CREATOR(e)) \
    X(112, clCreateFromD3D11Texture3DKHR, 5, CREATOR(e)) \
    X(113, clCreateFromDX9MediaSurfaceKHR, 6, CREATOR(f)) \
    X(114, clEnqueueAcquireD3D11ObjectsKHR, 6, COMMAND) \
    X(115, clEnqueueReleaseD3D11ObjectsKHR, 6, COMMAND) \
    X(116, clGetDeviceIDsFromDX9MediaAdapterKHR, 8, COMMAND) \
    X(117, clEnqueueAcquireDX9MediaSurfacesKHR, 6, COMMAND) \
    X(118, clEnqueueReleaseDX9MediaSurfacesKHR, 6, COMMAND)

/* These must refuse a media surface that is not acquired. They are caught only in a program that has
 * loaded Direct3D 9, so that no other program pays for the look-ups. */
#define MEDIA_ENTRIES(X) \
    X(36, clRetainKernel, 1, WATCHED) \
    X(37, clReleaseKernel, 1, WATCHED) \
    X(38, clSetKernelArg, 4, USES(is_watched(a) || (c == sizeof(word) && lists_watched(1, d)))) \
    X(51, clEnqueueReadImage, 11, USES(is_watched(b))) \
    X(52, clEnqueueWriteImage, 11, USES(is_watched(b))) \
    X(53, clEnqueueCopyImage, 9, USES(is_watched(b) || is_watched(c))) \
    X(54, clEnqueueCopyImageToBuffer, 9, USES(is_watched(b))) \
    X(55, clEnqueueCopyBufferToImage, 9, USES(is_watched(c))) \
    X(57, clEnqueueMapImage, 12, USES(is_watched(b))) \
    X(59, clEnqueueNDRangeKernel, 9, USES(is_watched(b))) \
    X(60, clEnqueueTask, 5, USES(is_watched(b))) \
    X(103, clEnqueueFillImage, 8, USES(is_watched(b))) \
    X(104, clEnqueueMigrateMemObjects, 7, USES(lists_watched((uint32_t)b, c))) \
    X(137, clCloneKernel, 2, WATCHED)
#else
#define DIRECT3D_ENTRIES(X)
#define MEDIA_ENTRIES(X)
#endif

/* The core calls that take a wait list, with the arguments that are its length and its address. */
#define WAITING_ENTRIES(X) \
    X(48, clEnqueueReadBuffer, 9, g, h) \
    X(49, clEnqueueWriteBuffer, 9, g, h) \
    X(50, clEnqueueCopyBuffer, 9, g, h) \
    X(51, clEnqueueReadImage, 11, i, j) \
    X(52, clEnqueueWriteImage, 11, i, j) \
    X(53, clEnqueueCopyImage, 9, g, h) \
    X(54, clEnqueueCopyImageToBuffer, 9, g, h) \
    X(55, clEnqueueCopyBufferToImage, 9, g, h) \
    X(56, clEnqueueMapBuffer, 10, g, h) \
    X(57, clEnqueueMapImage, 12, i, j) \
    X(58, clEnqueueUnmapMemObject, 6, d, e) \
    X(59, clEnqueueNDRangeKernel, 9, g, h) \
    X(60, clEnqueueTask, 5, c, d) \
    X(61, clEnqueueNativeKernel, 10, h, i) \
    X(86, clEnqueueReadBufferRect, 14, l, m) \
    X(87, clEnqueueWriteBufferRect, 14, l, m) \
    X(88, clEnqueueCopyBufferRect, 13, k, l) \
    X(102, clEnqueueFillBuffer, 9, g, h) \
    X(103, clEnqueueFillImage, 8, f, g) \
    X(104, clEnqueueMigrateMemObjects, 7, e, f) \
    X(105, clEnqueueMarkerWithWaitList, 4, b, c) \
    X(106, clEnqueueBarrierWithWaitList, 4, b, c) \
    X(128, clEnqueueSVMFree, 8, f, g) \
    X(129, clEnqueueSVMMemcpy, 8, f, g) \
    X(130, clEnqueueSVMMemFill, 8, f, g) \
    X(131, clEnqueueSVMMap, 8, f, g) \
    X(132, clEnqueueSVMUnmap, 5, c, d) \
    X(139, clEnqueueSVMMigrateMem, 8, f, g)

/* While a user event is unset, the marker's hook is told of every call's queue and wait list. */
enum { WAIT_LIST_HOOK = 105 };

enum { SLOTS = 149, BUCKETS = 4093, INVALID_VALUE = -30, INVALID_OPERATION = -59 };
enum { CL_DEVICE_TYPE = 0x1000, CPU = 2, GPU = 4 };

/* Python reads and writes this; tables.py declares the same layout. */
static struct {
    void *next[SLOTS];          /* the next layer's functions */
    void *own[SLOTS];           /* ours, as the loader sees them; it fills the gaps from `next` */
    void *volatile hook[SLOTS]; /* Python's */
    volatile uint32_t watched[BUCKETS]; /* how many of Python's records fall in each bucket */
    void (*call_at_exit)(void (*)(void));
} tables;

#include "system.h"

/* ---- The interpreter ---- */

typedef struct { int kind; const char *function, *message; int exit_code; } py_status;
typedef struct { int gil; void *type, *value, *traceback; } py_caller;

static struct {
    int (*is_initialized)(void);
    int (*ensure_gil)(void);
    void (*release_gil)(int);
    void (*fetch_error)(void **, void **, void **);
    void (*restore_error)(void *, void *, void *);
    int (*run)(const char *);
} py;

static shared_int state;
enum { ASLEEP, FOUND, SERVING, FAILED };

static int give_up(const char *cause) {
    fprintf(stderr, "gfxbridge: the OpenCL layer is off, because %s. Start the program with `gfxbridge run`.\n", cause);
    return FAILED;
}

static int create_interpreter(void *library) {
    const letter *executable = SETTING("GFXBRIDGE_PYTHON");
    if (!executable) return give_up("GFXBRIDGE_PYTHON is not set");
    /* An isolated configuration ignores PYTHONHOME, and leaves the locale and stdio alone. Its layout
     * changes between versions, so we only hand it around. argv[0] leads Python to its environment. */
    word config[512];
    ((void (*)(void *))symbol(library, "PyConfig_InitIsolatedConfig"))(config);
    py_status status = ((py_status (*)(void *, word, const letter **))symbol(library, SET_ARGV))(config, 1, &executable);
    save_stream_modes();
    if (!status.kind) status = ((py_status (*)(void *))symbol(library, "Py_InitializeFromConfig"))(config);
    restore_stream_modes();
    ((void (*)(void *))symbol(library, "PyConfig_Clear"))(config);
    if (status.kind) return give_up(status.message ? status.message : "Python did not start");

    static const letter nothing[1];
    const letter *folders = SETTING("GFXBRIDGE_PYTHON_PATH");
    if (!folders) folders = nothing;
    void *text = ((void *(*)(const letter *, word))symbol(library, DECODE))(folders, LENGTH(folders));
    ((int (*)(const char *, void *))symbol(library, "PySys_SetObject"))("_gfxbridge_path", text);
    /* The first import of _signal takes Ctrl-C over if the host has no handler, whatever the configuration says. */
    py.run("import _signal, os, sys\n"
           "if _signal.getsignal(_signal.SIGINT) is _signal.default_int_handler:\n"
           "    _signal.signal(_signal.SIGINT, _signal.SIG_DFL)\n"
           "sys.path[:0] = filter(None, sys._gfxbridge_path.split(os.pathsep))");
    ((void *(*)(void))symbol(library, "PyEval_SaveThread"))();
    return FOUND;
}

static int find_interpreter(void) {
    void *library = hosts_python();
    const letter *path = SETTING("GFXBRIDGE_PYTHON_LIBRARY");
    if (!library && path) library = load(path);
    if (!library || !symbol(library, "Py_InitializeFromConfig"))
        return give_up("GFXBRIDGE_PYTHON_LIBRARY does not name Python's shared library");
    py.is_initialized = symbol(library, "Py_IsInitialized");
    py.ensure_gil = symbol(library, "PyGILState_Ensure");
    py.release_gil = symbol(library, "PyGILState_Release");
    py.fetch_error = symbol(library, "PyErr_Fetch");
    py.restore_error = symbol(library, "PyErr_Restore");
    py.run = symbol(library, "PyRun_SimpleString");
    if (py.is_initialized()) return FOUND;
    /* A Python that the host brought is the host's to start, and may already have ended. */
    int (*is_finalizing)(void) = symbol(library, "Py_IsFinalizing");
    if (!is_finalizing) is_finalizing = symbol(library, "_Py_IsFinalizing");
    return is_finalizing && is_finalizing() ? FAILED : create_interpreter(library);
}

/* A Python host may call OpenCL from a destructor, while an exception is on its way up. */
static py_caller enter_python(void) {
    py_caller caller = {.gil = py.ensure_gil()};
    py.fetch_error(&caller.type, &caller.value, &caller.traceback);
    return caller;
}

static void leave_python(py_caller caller) {
    py.restore_error(caller.type, caller.value, caller.traceback);
    py.release_gil(caller.gil);
}

/* This runs in the program's own __main__ if it has one, so it binds no name. */
#define START \
    "try: __import__('importlib').import_module('gfxbridge._layer.dispatch').start(%llu)\n" \
    "except (ImportError, SyntaxError): (lambda sys: print(\n" \
    "    'gfxbridge: the OpenCL layer is off, because {} cannot load it ({}). Install gfxbridge in that Python, '\n" \
    "    'which must be 3.10 or newer.'.format(sys.executable, sys.exc_info()[1]), file=sys.stderr\n" \
    "))(__import__('sys'))"

/* Runs at the first call that needs Python, never while the loader initialises: the loader holds a lock
 * then, for which a thread that has the GIL may be waiting. For that reason too, our own lock is not held
 * while we wait for the GIL; `start` may run on several threads. */
static void wake(void) {
    static mutex starting = UNLOCKED;
    if (state == SERVING || is_exiting()) return;
    if (state == ASLEEP) {
        lock(&starting);
        if (state == ASLEEP) state = find_interpreter();
        unlock(&starting);
    }
    if (state == FOUND && py.is_initialized()) {
        char code[sizeof START + 20];
        snprintf(code, sizeof code, START, (unsigned long long)(uintptr_t)&tables);
        tables.call_at_exit = call_at_exit;
        py_caller caller = enter_python();
        state = py.run(code) ? give_up("its Python half failed") : tables.hook[1] ? SERVING : FAILED;
        leave_python(caller);
        restore_stream_modes();
    }
}

/* ---- The calls ---- */

static int is_serving(void) { return state == SERVING && py.is_initialized() && !is_exiting(); }
static int wakes(void) { return wake(), is_serving(); }
/* Once a Python host has finalised, the driver must still not see the sharing calls: PoCL exits on them. */
static int has_ended(void) { return wake(), state == SERVING && !is_serving(); }

static word refuse_creation(word error) {
    if (error) *(int32_t *)error = INVALID_OPERATION;
    return 0;
}

static int is_watched(word handle) { return tables.watched[(uintptr_t)handle % BUCKETS] != 0; }

static inline int lists_watched(uint32_t count, word list) {
    for (uint32_t index = 0; list && index < count; index++)
        if (is_watched(((const word *)list)[index])) return 1;
    return 0;
}

#define ALWAYS if (wakes())
#define ASKS_FOR_OR(one, other, condition) if (((uint32_t)b == one || (uint32_t)b == other || (condition)) && wakes())
#define ASKS_FOR(one, other) ASKS_FOR_OR(one, other, 0)
#define ASKS_BY_TYPE if (((b & (CPU | GPU)) == GPU || ((b & (CPU | GPU)) == CPU && shows_cpus_as_gpus())) && wakes())
#define USES(condition) if ((condition) && is_serving())
#define WATCHED USES(is_watched(a))
#define WATCHED_OR(condition) USES(is_watched(a) || condition)
#define CREATOR(error) if (has_ended()) return refuse_creation(error); if (is_serving())
#define COMMAND if (has_ended()) return INVALID_OPERATION; if (is_serving())

#define LIST1(type) type a
#define LIST2(type) LIST1(type), type b
#define LIST3(type) LIST2(type), type c
#define LIST4(type) LIST3(type), type d
#define LIST5(type) LIST4(type), type e
#define LIST6(type) LIST5(type), type f
#define LIST7(type) LIST6(type), type g
#define LIST8(type) LIST7(type), type h
#define LIST9(type) LIST8(type), type i
#define LIST10(type) LIST9(type), type j
#define LIST11(type) LIST10(type), type k
#define LIST12(type) LIST11(type), type l
#define LIST13(type) LIST12(type), type m
#define LIST14(type) LIST13(type), type n
#define CALL(function, count) ((word (*)(LIST##count(word)))function)(LIST##count())

#define DEFINE(slot, name, count, when) \
    static word name(LIST##count(word)) { \
        when { \
            py_caller caller = enter_python(); \
            word result = CALL(tables.hook[slot], count); \
            leave_python(caller); \
            return result; \
        } \
        return CALL(tables.next[slot], count); \
    }
ENTRIES(DEFINE)
DIRECT3D_ENTRIES(DEFINE)
MEDIA_ENTRIES(DEFINE)

/* These stand in `tables.next`, beneath the calls above and Python's own, so that no wait list passes unseen. */
static void *beneath[SLOTS];

static void report_wait_list(word queue, word length, word list) {
    void *hook = tables.hook[WAIT_LIST_HOOK];
    if (!hook || !(uint32_t)length || !list || !is_serving()) return;
    py_caller caller = enter_python();
    ((word (*)(word, word, word, word))hook)(queue, length, list, 0);
    leave_python(caller);
}

#define DEFINE_WAITING(slot, name, count, length, list) \
    static word waiting_##name(LIST##count(word)) { \
        report_wait_list(a, length, list); \
        return CALL(beneath[slot], count); \
    }
WAITING_ENTRIES(DEFINE_WAITING)

/* ---- What loaders look for. Newer ones silently skip a layer that lacks any of these. ---- */

EXPORT int32_t clGetLayerInfo(uint32_t parameter, size_t room, void *value, size_t *size) {
    static const uint32_t version = 100;
    static const char name[] = "gfxbridge";
    if (parameter != 0x4240 && parameter != 0x4241) return INVALID_VALUE;
    const void *answer = parameter == 0x4240 ? (const void *)&version : name;
    size_t needed = parameter == 0x4240 ? sizeof version : sizeof name;
    if (value && room < needed) return INVALID_VALUE;
    if (value) memcpy(value, answer, needed);
    if (size) *size = needed;
    return 0;
}

EXPORT int32_t clInitLayer(uint32_t count, void *const *next, uint32_t *own_count, void *const **own) {
    if (!next || !own_count || !own) return INVALID_VALUE;
    if (!is_wanted()) return INVALID_OPERATION;
    /* Loaders' tables differ in length, and one process can hold two loaders. They reach the same drivers,
     * so the first serves both. Python keeps pointers into it and into us, so neither may be unloaded. */
    *own_count = count < SLOTS ? count : SLOTS;
    *own = tables.own;
    static mutex installing = UNLOCKED;
    lock(&installing);
    if (!tables.next[0]) {
        memcpy(tables.next, next, *own_count * sizeof *next);
#define INSERT(slot, name, count, length, list) \
    if ((beneath[slot] = tables.next[slot])) tables.own[slot] = tables.next[slot] = (void *)waiting_##name;
        WAITING_ENTRIES(INSERT)
#define INSTALL(slot, name, count, when) tables.own[slot] = (void *)name;
        ENTRIES(INSTALL)
        DIRECT3D_ENTRIES(INSTALL)
        if (uses_direct3d9()) {
            MEDIA_ENTRIES(INSTALL)
        }
    }
    unlock(&installing);
    pin(tables.next[0]);
    pin(&tables);
    return 0;
}

EXPORT int32_t clInitLayerWithProperties(
    uint32_t count, void *const *next, uint32_t *own_count, void *const **own, const void *properties) {
    (void)properties;
    return clInitLayer(count, next, own_count, own);
}

/* The interpreter stays: NumPy cannot be loaded twice, and another loader may still be calling. */
EXPORT int32_t clDeinitLayer(void) { return 0; }
