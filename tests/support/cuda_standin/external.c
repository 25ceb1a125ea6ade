/* Memory that lavapipe exported, imported by mapping its descriptor. */
#include "driver.h"

#include <sys/mman.h>
#include <sys/stat.h>
#include <unistd.h>

typedef struct {
    uint64_t offset, size;
} BufferDescriptor;

typedef struct {
    Kind kind;
    struct { size_t size, offset; } *file; /* Mesa's file starts with its size and the offset of the memory. */
    size_t file_bytes, nbytes;
} Import;

int cuImportExternalMemory(Import **out, const HandleDescriptor *source) {
    ENTER;
    struct stat status;
    if (source->type != OPAQUE_FD || fstat(source->handle.fd, &status) || source->size > (size_t)status.st_size)
        return INVALID_VALUE;
    void *file = mmap(NULL, status.st_size, PROT_READ | PROT_WRITE, MAP_SHARED, source->handle.fd, 0);
    if (file == MAP_FAILED) return INVALID_VALUE;
    close(source->handle.fd);
    *out = create(IMPORT, sizeof **out);
    **out = (Import){IMPORT, file, status.st_size, source->size};
    return OK;
}

int cuExternalMemoryGetMappedBuffer(char **address, Import *import, const BufferDescriptor *span) {
    ENTER;
    TRY(require(import, IMPORT));
    if (!span->size || span->offset + span->size > import->nbytes) return INVALID_VALUE;
    *address = (char *)import->file + import->file->offset + span->offset;
    return new_block(span->size, IMPORTED, *address) ? OK : OUT_OF_MEMORY;
}

int cuDestroyExternalMemory(Import *import) {
    ENTER;
    TRY(require(import, IMPORT));
    mmap(import->file, import->file_bytes, PROT_NONE, MAP_PRIVATE | MAP_ANONYMOUS | MAP_FIXED, -1, 0);
    import->kind = DESTROYED;
    return OK;
}
