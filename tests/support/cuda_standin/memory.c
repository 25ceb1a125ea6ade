/* Device memory, which is host memory. No address is used twice, so a stale pointer is always caught. */
#include "driver.h"

#include <sys/mman.h>

static Block *blocks;

Block *new_block(size_t nbytes, int origin, char *imported) {
    if (nbytes > TOTAL_BYTES) return NULL;
    char *start = imported;
    if (!imported) {
        start = mmap(NULL, nbytes, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
        if (start == MAP_FAILED) return NULL;
        memset(start, POISON, nbytes);
    }
    Block *block = malloc(sizeof *block);
    *block = (Block){start, nbytes, origin, origin != POOLED && origin != MAPPED, blocks};
    return blocks = block;
}

void free_block(Block *block) {
    Block **link = &blocks;
    while (*link != block) link = &(*link)->next;
    *link = block->next;
    if (block->origin != IMPORTED)
        mmap(block->start, block->nbytes, PROT_NONE, MAP_PRIVATE | MAP_ANONYMOUS | MAP_FIXED, -1, 0);
    free(block);
}

static Block *block_around(const void *address, size_t nbytes) {
    for (Block *block = blocks; block; block = block->next) {
        size_t offset = (uintptr_t)address - (uintptr_t)block->start;
        if (offset < block->nbytes && nbytes <= block->nbytes - offset) return block;
    }
    return NULL;
}

bool is_reachable(const void *address, size_t nbytes) {
    Block *block = block_around(address, nbytes);
    if (block && block->reachable) return true;
    fault(ILLEGAL_ADDRESS, block ? "work ran ahead of its memory's map or allocation" : "there is no memory", address);
    return false;
}

static int allocate(char **address, size_t nbytes, int origin) {
    if (!nbytes) return INVALID_VALUE;
    TRY(require_safe_in_captures());
    Block *block = new_block(nbytes, origin, NULL);
    return block ? (*address = block->start, OK) : OUT_OF_MEMORY;
}

static int release(char *address, bool pinned) {
    Block *block = block_around(address, 1);
    if (!block || block->start != address || block->origin == MAPPED || (block->origin == PINNED) != pinned)
        return INVALID_VALUE;
    TRY(require_safe_in_captures());
    finish_all();
    free_block(block);
    return OK;
}

int cuMemAlloc(char **address, size_t nbytes) { ENTER; return allocate(address, nbytes, ALLOCATED); }
int cuMemHostAlloc(char **address, size_t nbytes, unsigned flags) { ENTER; return allocate(address, nbytes, PINNED); }
int cuMemFree(char *address) { ENTER; return release(address, false); }
int cuMemFreeHost(char *address) { ENTER; return release(address, true); }

int cuPointerGetAttribute(void *value, int attribute, char *address) {
    enum { DEVICE_POINTER = 3, DEVICE_ORDINAL = 9 };
    ENTER;
    if (!block_around(address, 1)) return INVALID_VALUE;
    if (attribute == DEVICE_POINTER) return *(char **)value = address, OK;
    return attribute == DEVICE_ORDINAL ? (*(int *)value = 0, OK) : INVALID_VALUE;
}

/* Pools */

int cuMemPoolCreate(Kind **pool, const void *properties) { ENTER; return *pool = create(POOL, sizeof **pool), OK; }
int cuMemPoolSetAttribute(Kind *pool, int attribute, void *value) { ENTER; return require(pool, POOL); }
int cuMemPoolTrimTo(Kind *pool, size_t kept) { ENTER; return require(pool, POOL); }

static void run_allocation(void *address) {
    Block *block = block_around(*(char **)address, 1);
    if (block) block->reachable = true;
}

int cuMemAllocFromPoolAsync(char **address, size_t nbytes, Kind *pool, Stream *stream) {
    ENTER;
    TRY(require(pool, POOL));
    TRY(require_uncaptured(stream));
    if (!nbytes) return *address = NULL, OK;
    Block *block = new_block(nbytes, POOLED, NULL);
    if (!block) return OUT_OF_MEMORY;
    *address = block->start;
    return enqueue(stream, run_allocation, address, sizeof *address);
}

/* A free does most harm when it comes early, so it alone runs at once. */
int cuMemFreeAsync(char *address, Stream *stream) {
    ENTER;
    Block *block = block_around(address, 1);
    if (!block || block->start != address || block->origin != POOLED) return INVALID_VALUE;
    TRY(finish(stream));
    free_block(block);
    return OK;
}

/* Copies */

typedef struct {
    char *to;
    const char *from; /* or NULL for `bytes` */
    size_t nbytes;
    char bytes[];
} Copy;

static void run_copy(void *arguments) {
    Copy *copy = arguments;
    if (is_reachable(copy->to, copy->nbytes) && (!copy->from || is_reachable(copy->from, copy->nbytes)))
        memmove(copy->to, copy->from ? copy->from : copy->bytes, copy->nbytes);
}

static int copy_later(char *to, const char *from, size_t nbytes, Stream *stream) {
    if (!block_around(to, nbytes) || !block_around(from, nbytes)) return INVALID_VALUE;
    return enqueue(stream, run_copy, &(Copy){to, from, nbytes}, sizeof(Copy));
}

int cuMemcpyDtoDAsync(char *to, const char *from, size_t nbytes, Stream *stream) {
    ENTER;
    return nbytes ? copy_later(to, from, nbytes, stream) : OK;
}

/* Pageable memory is read before the call returns. Pinned memory is read when the copy runs. */
int cuMemcpyHtoDAsync(char *to, const char *from, size_t nbytes, Stream *stream) {
    ENTER;
    if (!nbytes) return OK;
    if (block_around(from, 1)) return copy_later(to, from, nbytes, stream);
    if (!block_around(to, nbytes)) return INVALID_VALUE;
    Copy *copy = malloc(sizeof *copy + nbytes);
    *copy = (Copy){to, NULL, nbytes};
    memcpy(copy->bytes, from, nbytes);
    int code = enqueue(stream, run_copy, copy, sizeof *copy + nbytes);
    free(copy);
    return code;
}

/* Likewise, pageable memory is written before the call returns. */
int cuMemcpyDtoHAsync(char *to, const char *from, size_t nbytes, Stream *stream) {
    ENTER;
    if (!nbytes) return OK;
    if (block_around(to, 1)) return copy_later(to, from, nbytes, stream);
    if (!block_around(from, nbytes)) return INVALID_VALUE;
    TRY(finish(stream));
    if (is_reachable(from, nbytes)) memcpy(to, from, nbytes);
    return standin.fault;
}

typedef struct {
    char *to;
    size_t nbytes;
    unsigned char value;
} Fill;

static void run_fill(void *arguments) {
    Fill *fill = arguments;
    if (is_reachable(fill->to, fill->nbytes)) memset(fill->to, fill->value, fill->nbytes);
}

int cuMemsetD8Async(char *to, unsigned char value, size_t nbytes, Stream *stream) {
    ENTER;
    return block_around(to, nbytes) ? enqueue(stream, run_fill, &(Fill){to, nbytes, value}, sizeof(Fill)) : INVALID_VALUE;
}
