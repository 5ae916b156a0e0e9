#include <arpa/inet.h>
#include <errno.h>
#include <fcntl.h>
#include <glob.h>
#include <iconv.h>
#include <netdb.h>
#include <netinet/in.h>
#include <poll.h>
#include <pthread.h>
#include <pwd.h>
#include <signal.h>
#include <spawn.h>
#include <stdbool.h>
#include <stdint.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <strings.h>
#include <sys/file.h>
#include <sys/resource.h>
#include <sys/socket.h>
#include <sys/stat.h>
#include <sys/wait.h>
#include <time.h>
#include <unistd.h>
#ifdef __linux__
#include <sys/inotify.h>
#include <sys/syscall.h>
#endif

// Swift cannot call variadic functions or expand these macros.
static inline int shim_errno(void) { return errno; }
static inline int shim_open(const char *path, int flags, mode_t mode) { return open(path, flags | O_CLOEXEC, mode); }
static inline int shim_lock_file(int descriptor) {
#ifdef __linux__
    return flock(descriptor, LOCK_EX | LOCK_NB);
#else
    // Here a `flock` would keep out the lock on the first byte, which `shim_set_write_lock` takes.
    struct flock lock = {.l_type = F_WRLCK, .l_whence = SEEK_SET, .l_start = 1, .l_len = 1};
    return fcntl(descriptor, F_OFD_SETLK, &lock);
#endif
}
static inline int shim_stream_socket(int family) {
    int descriptor = socket(family, SOCK_STREAM, 0);
    if (descriptor >= 0) {
        fcntl(descriptor, F_SETFL, O_NONBLOCK);
        fcntl(descriptor, F_SETFD, FD_CLOEXEC);
    }
    return descriptor;
}
// No thread is ever cancelled, and glibc's own functions spend two atomic operations on allowing for it.
static inline ssize_t shim_send(int descriptor, const void *bytes, size_t count) {
#ifdef __linux__
    return syscall(SYS_sendto, (long)descriptor, bytes, count, 0L, NULL, 0L);
#else
    return send(descriptor, bytes, count, 0);
#endif
}
static inline ssize_t shim_receive(int descriptor, void *bytes, size_t count) {
#ifdef __linux__
    return syscall(SYS_recvfrom, (long)descriptor, bytes, count, 0L, NULL, NULL);
#else
    return recv(descriptor, bytes, count, 0);
#endif
}
static inline void shim_ignore_write_signals(void) {
    signal(SIGPIPE, SIG_IGN);
    signal(SIGXFSZ, SIG_IGN);
}
static inline void shim_raise_descriptor_limit(void) {
    struct rlimit limit;
    if (getrlimit(RLIMIT_NOFILE, &limit) == 0) {
        limit.rlim_cur = limit.rlim_max;
        setrlimit(RLIMIT_NOFILE, &limit);
    }
}

#ifdef __linux__
static inline int shim_inotify_open(void) { return inotify_init1(IN_NONBLOCK | IN_CLOEXEC); }
#define SHIM_CHANGE_TIME st_ctim
#else
#define SHIM_CHANGE_TIME st_ctimespec
#endif
static inline int64_t shim_change_nanoseconds(const struct stat *status) {
    return status->SHIM_CHANGE_TIME.tv_sec * INT64_C(1000000000) + status->SHIM_CHANGE_TIME.tv_nsec;
}
// Runs `program command` with a socket as descriptor 3, whose other end is left in `channel`. The signals that reload
// or drain the gateway often reach its whole group, so they are blocked.
static inline pid_t shim_spawn_helper(const char *program, const char *command, int *channel) {
    extern char **environ;
    char *arguments[] = {"attestgate", (char *)command, NULL};
    posix_spawn_file_actions_t actions;
    posix_spawnattr_t attributes;
    sigset_t blocked;
    int ends[2];
    pid_t id = -1;
    if (socketpair(AF_UNIX, SOCK_STREAM, 0, ends) != 0) return -1;
    fcntl(ends[0], F_SETFD, FD_CLOEXEC);
    posix_spawn_file_actions_init(&actions);
    posix_spawn_file_actions_adddup2(&actions, ends[1], 3);
    for (int standard = 0; standard < 3; standard++)
        posix_spawn_file_actions_addopen(&actions, standard, "/dev/null", O_RDWR, 0);
    sigemptyset(&blocked);
    sigaddset(&blocked, SIGHUP);
    sigaddset(&blocked, SIGINT);
    sigaddset(&blocked, SIGTERM);
    sigaddset(&blocked, SIGPIPE);
    posix_spawnattr_init(&attributes);
    posix_spawnattr_setsigmask(&attributes, &blocked);
    posix_spawnattr_setflags(&attributes, POSIX_SPAWN_SETSIGMASK);
    int failure = posix_spawnp(&id, program, &actions, &attributes, arguments, environ);
    posix_spawnattr_destroy(&attributes);
    posix_spawn_file_actions_destroy(&actions);
    close(ends[1]);
    if (failure) close(ends[0]); else *channel = ends[0];
    errno = failure;
    return failure ? -1 : id;
}
// For the helper itself. It gives up the terminal, on which a library might ask for a PIN.
static inline int shim_helper_descriptor(void) {
    setsid();
#ifdef __linux__
    closefrom(4);
#endif
    return 3;
}

// glibc declares this only under _GNU_SOURCE.
void *memmem(const void *, size_t, const void *, size_t);
static inline long shim_find(const void *text, size_t size, const void *pattern, size_t pattern_size) {
    const char *found = memmem(text, size, pattern, pattern_size);
    return found ? found - (const char *)text : -1;
}

#include "scan.h"

// glibc names this only under _GNU_SOURCE, which turns the arguments of `bind` into unions that Swift cannot pass.
#if defined(__linux__) && !defined(F_OFD_SETLK)
#define F_OFD_SETLK 37
#endif

// A lock that belongs to this opening of the file, and is independent of `flock`.
static inline int shim_set_write_lock(int descriptor, int is_taken) {
    struct flock lock = {.l_type = is_taken ? F_WRLCK : F_UNLCK, .l_whence = SEEK_SET, .l_len = 1};
    return fcntl(descriptor, F_OFD_SETLK, &lock);
}
