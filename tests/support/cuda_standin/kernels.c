/* Kernels. A module's image is the path of a host library, whose threads run one after another.
 * The compiler's sanitizers report each access here, so that one out of bounds or misaligned fails as on a GPU.
 */
#include "driver.h"
#include "kernel.h"

#include <dlfcn.h>
#include <setjmp.h>

typedef struct {
    const Kernel *kernel;
    Dim3 grid, block;
    char slots[MOST_PARAMETERS * SLOT_BYTES];
} Launch;

static jmp_buf crash;
static char *stack_top;

static void check(char *address, size_t nbytes) {
    bool is_local = address > (char *)__builtin_frame_address(0) && address < stack_top;
    if (!is_local && !is_reachable(address, nbytes)) longjmp(crash, 1);
}

#define CHECKS(n) \
    void __asan_load##n##_noabort(char *address) { check(address, n); } \
    void __asan_store##n##_noabort(char *address) { check(address, n); }
CHECKS(1) CHECKS(2) CHECKS(4) CHECKS(8) CHECKS(16)
void __asan_loadN_noabort(char *address, size_t nbytes) { check(address, nbytes); }
void __asan_storeN_noabort(char *address, size_t nbytes) { check(address, nbytes); }

void __ubsan_handle_type_mismatch_v1(void *site, void *address) {
    fault(MISALIGNED_ADDRESS, "a kernel's access is misaligned", address);
    longjmp(crash, 1);
}

#define EACH(index, extent) \
    for (Dim3 index = {0, 0, 0}; index.z < extent.z; index.z++) \
        for (index.y = 0; index.y < extent.y; index.y++) \
            for (index.x = 0; index.x < extent.x; index.x++)

static void run_launch(void *arguments) {
    Launch launch = *(Launch *)arguments;
    stack_top = __builtin_frame_address(0);
    if (setjmp(crash)) return;
    EACH(block, launch.grid) EACH(thread, launch.block)
        launch.kernel->run_thread(launch.slots, launch.grid, launch.block, block, thread);
}

int cuModuleLoadData(void **module, const char *path) {
    ENTER;
    TRY(require_safe_in_captures());
    if ((*module = dlopen(path, RTLD_NOW))) return OK;
    fprintf(stderr, "CUDA stand-in: %s\n", dlerror());
    return INVALID_IMAGE;
}

int cuModuleGetFunction(const Kernel **kernel, void *module, const char *name) {
    ENTER;
    char symbol[256];
    snprintf(symbol, sizeof symbol, "kernel_%s", name);
    return (*kernel = dlsym(module, symbol)) ? OK : NOT_FOUND;
}

int cuLaunchKernel(const Kernel *kernel, unsigned grid_x, unsigned grid_y, unsigned grid_z, unsigned x, unsigned y,
                   unsigned z, unsigned shared_bytes, Stream *stream, void **arguments, void **extra) {
    ENTER;
    uint64_t threads = (uint64_t)x * y * z;
    if (!kernel) return INVALID_HANDLE;
    if (!grid_x || grid_x >> 31 || !grid_y || grid_y > 65535 || !grid_z || grid_z > 65535) return INVALID_VALUE;
    if (!threads || threads > 1024 || z > 64 || shared_bytes || extra) return INVALID_VALUE;
    Launch launch = {kernel, {grid_x, grid_y, grid_z}, {x, y, z}};
    for (unsigned i = 0; i < kernel->count; i++) memcpy(launch.slots + i * SLOT_BYTES, arguments[i], kernel->sizes[i]);
    return enqueue(stream, run_launch, &launch, sizeof launch);
}
