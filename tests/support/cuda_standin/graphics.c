/* Registered GL buffers. Each map copies the buffer to a new address, and the unmap copies it back.
 * In between, GL finds only poison in a buffer that CUDA may write.
 */
#include "driver.h"

#define GL_GLEXT_PROTOTYPES
#include <EGL/egl.h>
#include <GL/glx.h>

enum { READ_ONLY = 1, WRITE_DISCARD = 2 };

typedef struct {
    Kind kind;
    void *context;
    GLuint name;
    size_t nbytes;
    unsigned flags;
    Block *mapped;
} Registration;

static void *gl_context(void) { return eglGetCurrentContext() ?: (void *)glXGetCurrentContext(); }

static GLuint bind(GLenum target, GLuint name) {
    GLint before;
    glGetIntegerv(target, &before); /* The copy targets are their own binding queries. */
    glBindBuffer(target, name);
    return before;
}

static size_t size_of(GLuint name) {
    GLint64 nbytes = 0;
    if (!glIsBuffer(name)) return 0;
    GLuint before = bind(GL_COPY_READ_BUFFER, name);
    glGetBufferParameteri64v(GL_COPY_READ_BUFFER, GL_BUFFER_SIZE, &nbytes);
    bind(GL_COPY_READ_BUFFER, before);
    return nbytes;
}

/* Through a second buffer, which serves every kind of storage. GL's bindings and its error flag stay as they were. */
static void copy(Registration *own, char *memory, bool inward) {
    GLuint between;
    if (size_of(own->name) != own->nbytes) return;
    glFinish();
    glGenBuffers(1, &between);
    GLuint read = bind(GL_COPY_READ_BUFFER, inward ? own->name : between);
    GLuint written = bind(GL_COPY_WRITE_BUFFER, inward ? between : own->name);
    glBufferData(inward ? GL_COPY_WRITE_BUFFER : GL_COPY_READ_BUFFER, own->nbytes, memory, GL_STREAM_READ);
    glCopyBufferSubData(GL_COPY_READ_BUFFER, GL_COPY_WRITE_BUFFER, 0, 0, own->nbytes);
    if (inward) {
        memcpy(memory, glMapBufferRange(GL_COPY_WRITE_BUFFER, 0, own->nbytes, GL_MAP_READ_BIT), own->nbytes);
        glUnmapBuffer(GL_COPY_WRITE_BUFFER);
    }
    bind(GL_COPY_READ_BUFFER, read);
    bind(GL_COPY_WRITE_BUFFER, written);
    glDeleteBuffers(1, &between);
}

int cuGraphicsGLRegisterBuffer(Registration **out, GLuint name, unsigned flags) {
    ENTER;
    TRY(require_safe_in_captures());
    if (!gl_context()) return INVALID_GRAPHICS_CONTEXT;
    size_t nbytes = size_of(name);
    if (!nbytes || flags > WRITE_DISCARD) return INVALID_VALUE;
    *out = create(REGISTRATION, sizeof **out);
    **out = (Registration){REGISTRATION, gl_context(), name, nbytes, flags};
    return OK;
}

int cuGraphicsResourceSetMapFlags(Registration *own, unsigned flags) {
    ENTER;
    TRY(require(own, REGISTRATION));
    if (own->mapped) return ALREADY_MAPPED;
    return flags > WRITE_DISCARD ? INVALID_VALUE : (own->flags = flags, OK);
}

static int require_each(unsigned count, Registration **list, bool mapped) {
    if (!count) return INVALID_VALUE;
    for (unsigned i = 0; i < count; i++) {
        TRY(require(list[i], REGISTRATION));
        for (unsigned earlier = 0; earlier < i; earlier++)
            if (list[earlier] == list[i]) return INVALID_HANDLE;
        if (list[i]->context != gl_context()) return INVALID_GRAPHICS_CONTEXT;
        if (!list[i]->mapped == mapped) return mapped ? NOT_MAPPED : ALREADY_MAPPED;
    }
    return OK;
}

typedef struct {
    Registration *own;
    char *start;
} Map;

static void run_map(void *arguments) {
    Map *map = arguments;
    if (map->own->mapped && map->own->mapped->start == map->start) map->own->mapped->reachable = true;
}

int cuGraphicsMapResources(unsigned count, Registration **list, Stream *stream) {
    ENTER;
    TRY(require_each(count, list, false));
    TRY(require_uncaptured(stream));
    for (unsigned i = 0; i < count; i++) {
        Registration *own = list[i];
        if (!(own->mapped = new_block(own->nbytes, MAPPED, NULL))) return OUT_OF_MEMORY;
        if (own->flags != WRITE_DISCARD) copy(own, own->mapped->start, true);
        if (own->flags != READ_ONLY) {
            char *poison = memset(malloc(own->nbytes), POISON, own->nbytes);
            copy(own, poison, false);
            free(poison);
        }
        enqueue(stream, run_map, &(Map){own, own->mapped->start}, sizeof(Map));
    }
    return OK;
}

static void unmap(Registration *own) {
    if (own->flags != READ_ONLY && own->context == gl_context()) copy(own, own->mapped->start, false);
    free_block(own->mapped);
    own->mapped = NULL;
}

/* GL waits for `stream` and no other. Work that is left in another one will find no memory. */
int cuGraphicsUnmapResources(unsigned count, Registration **list, Stream *stream) {
    ENTER;
    TRY(require_each(count, list, true));
    TRY(finish(stream));
    for (unsigned i = 0; i < count; i++) unmap(list[i]);
    return OK;
}

int cuGraphicsResourceGetMappedPointer(char **address, size_t *nbytes, Registration *own) {
    ENTER;
    TRY(require(own, REGISTRATION));
    if (!own->mapped) return NOT_MAPPED;
    *address = own->mapped->start;
    *nbytes = own->nbytes;
    return OK;
}

int cuGraphicsUnregisterResource(Registration *own) {
    ENTER;
    TRY(require(own, REGISTRATION));
    if (own->mapped) {
        finish_all();
        unmap(own);
    }
    own->kind = DESTROYED;
    return OK;
}
