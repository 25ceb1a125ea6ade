/* A kernel that was compiled for the host, as kernels.c finds it. */
typedef struct { unsigned x, y, z; } Dim3;

typedef struct {
    unsigned count;
    const unsigned *sizes; /* of each parameter */
    /* Each argument lies in a slot of its own. */
    void (*run_thread)(const char *slots, Dim3 grid, Dim3 block, Dim3 block_index, Dim3 thread_index);
} Kernel;

enum { SLOT_BYTES = 256, MOST_PARAMETERS = 32 };
