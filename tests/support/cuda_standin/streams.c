/* Streams, events and graph capture. Work runs as late as CUDA allows: only when the host or GL waits for it, or for
 * work that is ordered after it. So an order that the caller left out shows as wrong bytes, every time.
 */
#include "driver.h"

#include <pthread.h>

enum { LEGACY = 1, PER_THREAD = 2 };
enum { NOT_CAPTURING, CAPTURING, INVALIDATED };
enum { GLOBAL, THREAD_LOCAL, RELAXED };

struct Work {
    Work *after[2];
    void (*run)(void *);
    void *arguments;
    bool done;
};

struct Stream {
    Kind kind;
    bool blocking;
    Work *last;
    int capture, capture_mode;
    pthread_t capturer;
    size_t captured; /* how many commands */
    Stream *next;
};

typedef struct {
    Kind kind;
    Work *work;
    Stream *captured_in;
} Event;

static Stream legacy = {STREAM}, *streams = &legacy;

#define EACH_STREAM(each) for (Stream *each = streams; each; each = each->next)

static Work *joined(Work *first, Work *second) {
    if (!first || first->done) return second;
    if (!second || second->done || second == first) return first;
    Work *both = calloc(1, sizeof *both);
    *both = (Work){{first, second}};
    return both;
}

void complete(Work *work) {
    if (!work || work->done) return;
    complete(work->after[0]);
    complete(work->after[1]);
    if (work->run && !standin.fault) work->run(work->arguments);
    free(work->arguments);
    work->done = true;
}

static int invalidate(Stream *stream, int code) { return stream->capture = INVALIDATED, code; }

static int look_up(Stream **stream) {
    if ((uintptr_t)*stream <= PER_THREAD) *stream = &legacy;
    return require(*stream, STREAM);
}

/* The legacy stream and the blocking streams wait for each other. */
static int use(Stream **handle) {
    TRY(look_up(handle));
    Stream *stream = *handle;
    if (stream->capture) return stream->capture == INVALIDATED ? CAPTURE_INVALIDATED : OK;
    if (stream->blocking) stream->last = joined(stream->last, legacy.last);
    if (stream != &legacy) return OK;
    EACH_STREAM(each) {
        if (each->blocking && each->capture) return invalidate(each, CAPTURE_IMPLICIT);
        if (each->blocking) legacy.last = joined(legacy.last, each->last);
    }
    return OK;
}

int require_uncaptured(Stream *stream) {
    TRY(use(&stream));
    return stream->capture ? invalidate(stream, CAPTURE_UNSUPPORTED) : OK;
}

/* For the calls that CUDA names "potentially unsafe": those that allocate, free or wait. */
int require_safe_in_captures(void) {
    if (capture_mode == RELAXED) return OK;
    EACH_STREAM(each) {
        bool ours = pthread_equal(each->capturer, pthread_self());
        if (each->capture && (each->capture_mode == GLOBAL || (each->capture_mode == THREAD_LOCAL && ours)))
            return invalidate(each, CAPTURE_UNSUPPORTED);
    }
    return OK;
}

int enqueue(Stream *stream, void (*run)(void *), const void *arguments, size_t nbytes) {
    TRY(use(&stream));
    if (stream->capture) return stream->captured++, OK;
    Work *work = malloc(sizeof *work);
    *work = (Work){{stream->last}, run, memcpy(malloc(nbytes), arguments, nbytes)};
    stream->last = work;
    return OK;
}

int record(Stream *stream, Work **work) {
    TRY(require_uncaptured(stream));
    look_up(&stream);
    *work = stream->last;
    return OK;
}

int follow(Stream *stream, Work *work) {
    TRY(use(&stream));
    if (stream->capture) return invalidate(stream, CAPTURE_ISOLATION);
    stream->last = joined(stream->last, work);
    return OK;
}

int finish(Stream *stream) {
    Work *work;
    TRY(record(stream, &work));
    complete(work);
    return standin.fault;
}

void finish_all(void) { EACH_STREAM(each) complete(each->last); }

int cuStreamCreate(Stream **out, unsigned non_blocking) {
    ENTER;
    Stream *stream = *out = create(STREAM, sizeof *stream);
    stream->blocking = !non_blocking;
    stream->next = streams;
    streams = stream;
    return OK;
}

int cuStreamDestroy(Stream *stream) {
    ENTER;
    TRY((uintptr_t)stream <= PER_THREAD ? INVALID_HANDLE : require(stream, STREAM));
    stream->kind = DESTROYED;
    stream->capture = NOT_CAPTURING;
    return OK;
}

int cuStreamSynchronize(Stream *stream) {
    ENTER;
    TRY(require_safe_in_captures());
    return finish(stream);
}

int cuStreamQuery(Stream *stream) { return cuStreamSynchronize(stream); }

static int record_everything(Work **work) {
    *work = NULL;
    EACH_STREAM(each) {
        if (each->capture) return invalidate(each, CAPTURE_UNSUPPORTED);
        *work = joined(*work, each->last);
    }
    return OK;
}

int cuCtxSynchronize(void) {
    ENTER;
    Work *work;
    TRY(record_everything(&work));
    complete(work);
    return standin.fault;
}

int cuEventCreate(Event **event, unsigned flags) {
    ENTER;
    *event = create(EVENT, sizeof **event);
    return OK;
}

int cuEventDestroy(Event *event) {
    ENTER;
    TRY(require(event, EVENT));
    event->kind = DESTROYED;
    return OK;
}

int cuEventRecord(Event *event, Stream *stream) {
    ENTER;
    TRY(require(event, EVENT));
    TRY(use(&stream));
    event->captured_in = stream->capture ? stream : NULL;
    return stream->capture ? OK : record(stream, &event->work);
}

int cuCtxRecordEvent(void *context, Event *event) {
    ENTER;
    TRY(require(event, EVENT));
    event->captured_in = NULL;
    return record_everything(&event->work);
}

int cuStreamWaitEvent(Stream *stream, Event *event, unsigned flags) {
    ENTER;
    TRY(require(event, EVENT));
    Stream *source = event->captured_in;
    if (!source) return follow(stream, event->work);
    /* CUDA would draw `stream` into the capture. No capture here spans streams. */
    return source == stream ? OK : source->capture ? invalidate(source, CAPTURE_UNSUPPORTED) : INVALID_VALUE;
}

int cuEventSynchronize(Event *event) {
    ENTER;
    TRY(require(event, EVENT));
    TRY(require_safe_in_captures());
    if (event->captured_in && event->captured_in->capture) return invalidate(event->captured_in, CAPTURE_UNSUPPORTED);
    complete(event->work);
    return standin.fault;
}

int cuEventQuery(Event *event) { return cuEventSynchronize(event); }

int cuStreamBeginCapture(Stream *stream, int mode) {
    ENTER;
    TRY(look_up(&stream));
    if (stream == &legacy) return CAPTURE_UNSUPPORTED;
    if (stream->capture) return ILLEGAL_STATE;
    stream->capture = CAPTURING;
    stream->capture_mode = mode;
    stream->capturer = pthread_self();
    stream->captured = 0;
    return OK;
}

int cuStreamIsCapturing(Stream *stream, int *status) {
    ENTER;
    TRY(look_up(&stream));
    EACH_STREAM(each) if (stream == &legacy && each->blocking && each->capture) return CAPTURE_IMPLICIT;
    *status = stream->capture;
    return OK;
}

/* A graph is no more than the count of its nodes. */
int cuStreamEndCapture(Stream *stream, size_t **graph) {
    ENTER;
    TRY(look_up(&stream));
    int was = stream->capture;
    stream->capture = NOT_CAPTURING;
    if (was != CAPTURING) return was ? CAPTURE_INVALIDATED : ILLEGAL_STATE;
    *(*graph = malloc(sizeof **graph)) = stream->captured;
    return OK;
}

int cuGraphGetNodes(size_t *graph, void *nodes, size_t *count) { return *count = *graph, nodes ? INVALID_VALUE : OK; }
int cuGraphDestroy(size_t *graph) { return free(graph), OK; }
