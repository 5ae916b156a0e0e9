// liburing asks for _GNU_SOURCE, under which libc's types would differ from those of the other modules.
#include <features.h>
#include <liburing.h>
