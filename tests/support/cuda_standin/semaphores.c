/* Binary semaphores, which llvmpipe and lavapipe lack: so Vulkan's and GL's calls for them are here beside CUDA's.
 * Signals and waits must alternate, or the stand-in faults. A descriptor is a file that holds a semaphore's address.
 */
#include "driver.h"

#include <EGL/egl.h>
#include <GL/gl.h>
#include <sys/mman.h>
#include <unistd.h>

typedef struct {
    bool signalled; /* by the calls so far, whether or not they have run */
    bool is_wait_pending;
    Work *signal; /* what CUDA's signal comes after */
} Semaphore;

typedef struct {
    Kind kind;
    Semaphore *semaphore;
} Import;

static Semaphore *take_descriptor(int fd) {
    Semaphore *semaphore = NULL;
    if (pread(fd, &semaphore, sizeof semaphore, 0) == sizeof semaphore) close(fd);
    return semaphore;
}

static void turn(Semaphore *semaphore, bool signalled) {
    if (semaphore->signalled == signalled)
        fault(LAUNCH_FAILED, signalled ? "a semaphore was signalled twice" : "a wait has no signal", semaphore);
    semaphore->signalled = signalled;
}

/* Vulkan. Each name has a prefix, so that only gfxbridge's tables get these. */

int standin_vkCreateSemaphore(void *device, const void *info, const void *allocator, Semaphore **semaphore) {
    return *semaphore = calloc(1, sizeof **semaphore), OK;
}

void standin_vkDestroySemaphore(void *device, Semaphore *semaphore, const void *allocator) {}

typedef struct {
    int type;
    void *next;
    Semaphore *semaphore;
} GetFdInfo;

int standin_vkGetSemaphoreFdKHR(void *device, const GetFdInfo *info, int *fd) {
    *fd = memfd_create("semaphore", MFD_CLOEXEC);
    return write(*fd, &info->semaphore, sizeof info->semaphore) < 0 ? -1 : OK;
}

/* GL */

static Semaphore **by_name;
static GLuint last_name;

const char *standin_glGetStringi(GLenum what, GLuint index) {
    const char *(*real)(GLenum, GLuint) = (void *)eglGetProcAddress("glGetStringi");
    /* It takes the place of the first, an extension that has long been core. */
    return what == GL_EXTENSIONS && !index ? "GL_EXT_semaphore_fd" : real(what, index);
}

void standin_glGenSemaphoresEXT(GLsizei count, GLuint *names) {
    LOCK;
    by_name = realloc(by_name, (last_name + count + 1) * sizeof *by_name);
    while (count--) by_name[*names++ = ++last_name] = NULL;
}

void standin_glDeleteSemaphoresEXT(GLsizei count, const GLuint *names) {
    LOCK;
    for (GLsizei i = 0; i < count; i++)
        if (names[i] && names[i] <= last_name) by_name[names[i]] = NULL;
}

void standin_glImportSemaphoreFdEXT(GLuint name, GLenum type, int fd) {
    LOCK;
    by_name[name] = take_descriptor(fd);
}

static Semaphore *named(GLuint name) {
    Semaphore *semaphore = name && name <= last_name ? by_name[name] : NULL;
    if (!semaphore) fault(LAUNCH_FAILED, "GL has no such semaphore", (void *)(uintptr_t)name);
    return semaphore;
}

void standin_glSignalSemaphoreEXT(GLuint name) {
    LOCK;
    Semaphore *semaphore = named(name);
    if (!semaphore) return;
    if (semaphore->is_wait_pending) fault(LAUNCH_FAILED, "GL's signal may overtake CUDA's last wait", semaphore);
    turn(semaphore, true);
    semaphore->signal = NULL;
    glFinish();
}

void standin_glWaitSemaphoreEXT(GLuint name) {
    LOCK;
    Semaphore *semaphore = named(name);
    if (!semaphore) return;
    turn(semaphore, false);
    complete(semaphore->signal);
}

/* CUDA */

int cuImportExternalSemaphore(Import **out, const HandleDescriptor *source) {
    ENTER;
    Semaphore *semaphore = source->type == OPAQUE_FD ? take_descriptor(source->handle.fd) : NULL;
    if (!semaphore) return INVALID_VALUE;
    *out = create(SEMAPHORE, sizeof **out);
    (*out)->semaphore = semaphore;
    return OK;
}

int cuDestroyExternalSemaphore(Import *import) {
    ENTER;
    TRY(require(import, SEMAPHORE));
    import->kind = DESTROYED;
    return OK;
}

int cuSignalExternalSemaphoresAsync(Import **list, const void *parameters, unsigned count, Stream *stream) {
    ENTER;
    for (unsigned i = 0; i < count; i++) {
        TRY(require(list[i], SEMAPHORE));
        TRY(record(stream, &list[i]->semaphore->signal));
        turn(list[i]->semaphore, true);
    }
    return standin.fault;
}

static void run_wait(void *semaphore) { (*(Semaphore **)semaphore)->is_wait_pending = false; }

int cuWaitExternalSemaphoresAsync(Import **list, const void *parameters, unsigned count, Stream *stream) {
    ENTER;
    for (unsigned i = 0; i < count; i++) {
        TRY(require(list[i], SEMAPHORE));
        Semaphore *semaphore = list[i]->semaphore;
        TRY(follow(stream, semaphore->signal));
        TRY(enqueue(stream, run_wait, &semaphore, sizeof semaphore));
        turn(semaphore, false);
        semaphore->is_wait_pending = true;
    }
    return standin.fault;
}
