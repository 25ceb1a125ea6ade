/* What the parts of the stand-in for libcuda.so.1 share. Numbers and layouts are those of CUDA's driver API. */
#define _GNU_SOURCE
#include <stdbool.h>
#include <stdint.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

enum {
    OK = 0, INVALID_VALUE = 1, OUT_OF_MEMORY = 2, NOT_INITIALIZED = 3, INVALID_DEVICE = 101, INVALID_IMAGE = 200,
    INVALID_CONTEXT = 201, ALREADY_MAPPED = 208, NOT_MAPPED = 211, INVALID_GRAPHICS_CONTEXT = 219,
    INVALID_HANDLE = 400, ILLEGAL_STATE = 401, NOT_FOUND = 500, ILLEGAL_ADDRESS = 700, MISALIGNED_ADDRESS = 716,
    LAUNCH_FAILED = 719, CAPTURE_UNSUPPORTED = 900, CAPTURE_INVALIDATED = 901, CAPTURE_ISOLATION = 905,
    CAPTURE_IMPLICIT = 906, DESTROYED_CONTEXT = 709,
};

#define TOTAL_BYTES ((size_t)4 << 30)
#define POISON 0xA5 /* what memory holds until something has written it */

enum { OPAQUE_FD = 1 };

typedef struct {
    int type;
    union { int fd; void *room[2]; } handle;
    uint64_t size; /* of memory only */
} HandleDescriptor;

/* What tests read and set. */
extern struct State {
    char uuid[16];
    int version;
    int fault; /* the error of work that went wrong; every later call gives it, as after a real kernel's crash */
} standin;

#define TRY(call) do { int code_ = (call); if (code_) return code_; } while (0)

/* Both hold the one lock until the function returns. ENTER begins each call that needs the context. */
#define LOCK __attribute__((cleanup(leave))) int entered_ = enter()
#define ENTER LOCK; TRY(entered_)
extern _Thread_local int capture_mode;
int enter(void);
void leave(int *);
void fault(int code, const char *what, const void *address);

/* Objects start with their kind, and are never freed, so that a destroyed one's handle is recognised. */
typedef enum { DESTROYED, STREAM = 0x57A0, EVENT, POOL, REGISTRATION, IMPORT, SEMAPHORE } Kind;
void *create(Kind kind, size_t nbytes);
int require(const void *object, Kind kind);

/* streams.c */
typedef struct Stream Stream;
typedef struct Work Work;
/* `run` gets a copy of `arguments`, once something waits for this work. It may be NULL. */
int enqueue(Stream *stream, void (*run)(void *), const void *arguments, size_t nbytes);
int finish(Stream *stream);
void finish_all(void);
int require_uncaptured(Stream *stream);
int require_safe_in_captures(void);
int record(Stream *stream, Work **work);
int follow(Stream *stream, Work *work);
void complete(Work *work);

/* memory.c */
typedef struct Block {
    char *start;
    size_t nbytes;
    enum { ALLOCATED, POOLED, PINNED, MAPPED, IMPORTED } origin;
    bool reachable; /* by work that runs now */
    struct Block *next;
} Block;
Block *new_block(size_t nbytes, int origin, char *imported);
void free_block(Block *block);
bool is_reachable(const void *address, size_t nbytes);
