#include <nghttp2/nghttp2.h>

#include <stdint.h>
#include <stdlib.h>
#include <sys/mman.h>
#include <unistd.h>
#ifdef __APPLE__
#include <malloc/malloc.h>
#define shim_block_size malloc_size
#else
#include <malloc.h>
#define shim_block_size malloc_usable_size
#endif

static inline void *shim_counted(void *block, void *total) {
    if (block) *(long *)total += (long)shim_block_size(block);
    return block;
}
static inline void *shim_counted_malloc(size_t size, void *total) { return shim_counted(malloc(size), total); }
static inline void *shim_counted_calloc(size_t count, size_t size, void *total) {
    return shim_counted(calloc(count, size), total);
}
static inline void shim_counted_free(void *block, void *total) {
    if (block) *(long *)total -= (long)shim_block_size(block);
    free(block);
}
// Gives the whole pages of a new block back to the system, until they are written.
static inline void shim_discard_pages(void *block, size_t size) {
    uintptr_t page = (uintptr_t)sysconf(_SC_PAGESIZE);
    uintptr_t start = ((uintptr_t)block + page - 1) / page * page, end = ((uintptr_t)block + size) / page * page;
    if (start < end) madvise((void *)start, end - start, MADV_DONTNEED);
}
static inline void *shim_counted_realloc(void *block, size_t size, void *total) {
    long before = block ? (long)shim_block_size(block) : 0;
    void *moved = realloc(block, size ? size : 1);
    if (moved) *(long *)total -= before;
    // A session's frame buffer is hardly written, but would keep the pages of whichever body was there before.
    if (moved && !before && size > 16384) shim_discard_pages(moved, size);
    return shim_counted(moved, total);
}

// The usual allocator, which keeps in `total` how much it has handed out.
static inline nghttp2_mem shim_counting_allocator(long *total) {
    return (nghttp2_mem){total, shim_counted_malloc, shim_counted_free, shim_counted_calloc, shim_counted_realloc};
}
