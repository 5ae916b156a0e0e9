#include "heap.h"

#include <stdlib.h>

#ifdef __GLIBC__
#include <malloc.h>

// Only the release binary has jemalloc. Huge pages would add megabytes to each idle thread.
const char *malloc_conf = "thp:never";
extern int mallctl(const char *, void *, size_t *, void *, size_t) __attribute__((weak));

void heap_trim(void) {
    // Arena 4096 stands for all of them.
    if (mallctl) mallctl("arena.4096.purge", NULL, NULL, NULL, 0);
    else malloc_trim(0);
}
#else
void heap_trim(void) {}
#endif
