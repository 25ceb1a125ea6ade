/* The calls of libdrm that Mesa's shim for an AMD GPU leaves unanswered. */
#define _GNU_SOURCE
#include <errno.h>
#include <stdint.h>
#include <sys/mman.h>
#include <unistd.h>

/* Importers take a buffer's size from its file's, which costs nothing while it is unwritten. */
#define LARGEST_BUFFER (64 << 20)

/* A descriptor is a file that holds the buffer's handle. */
int drmPrimeHandleToFD(int device, uint32_t handle, uint32_t flags, int *descriptor) {
    *descriptor = memfd_create("buffer", MFD_CLOEXEC);
    if (*descriptor < 0 || ftruncate(*descriptor, LARGEST_BUFFER)) return -1;
    return pwrite(*descriptor, &handle, sizeof handle, 0) == sizeof handle ? 0 : -1;
}

int drmPrimeFDToHandle(int device, int descriptor, uint32_t *handle) {
    return pread(descriptor, handle, sizeof *handle, 0) == sizeof *handle ? 0 : -1;
}

/* The shim reports success and gives no handle, and the process's heap is then corrupted. */
int amdgpu_create_bo_from_user_mem(void *device, void *memory, uint64_t size, void *buffer) { return -EINVAL; }
