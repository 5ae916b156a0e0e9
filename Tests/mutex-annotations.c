// Linked by scripts/sanitize. Swift's Mutex hands a contended lock over inside the kernel, where ThreadSanitizer
// cannot see it, so without this everything under a lock is reported as a race.
#define SWIFT_METHOD __attribute__((swiftcall))
#define SELF __attribute__((swift_context)) void *

void __tsan_acquire(void *address);
void __tsan_release(void *address);
// LOCK and UNLOCK are the names of Swift's slow paths, which the linker wraps.
SWIFT_METHOD void real_lock(unsigned thread, SELF mutex) __asm__("__real_" LOCK);
SWIFT_METHOD void real_unlock(SELF mutex) __asm__("__real_" UNLOCK);
SWIFT_METHOD void lock(unsigned thread, SELF mutex) __asm__("__wrap_" LOCK);
SWIFT_METHOD void unlock(SELF mutex) __asm__("__wrap_" UNLOCK);

SWIFT_METHOD void lock(unsigned thread, SELF mutex) {
    real_lock(thread, mutex);
    __tsan_acquire(mutex);
}

SWIFT_METHOD void unlock(SELF mutex) {
    __tsan_release(mutex);
    real_unlock(mutex);
}
