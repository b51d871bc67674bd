// Preloaded, it makes a process look as if it ran on another host, with another file system under MOCK_FOLDER.
//   MOCK_HOST   the host's name
//   MOCK_BOOT   a file with its boot's id
//   MOCK_TYPE   what statfs gives as the type, in hexadecimal
//   MOCK_FLOCK  "host" where no other host sees the lock, or "none" where the call fails
//   MOCK_FCNTL  the same for record locks
//   MOCK_SYNC   when set, fdatasync fails
#define _GNU_SOURCE
#include <dlfcn.h>
#include <errno.h>
#include <fcntl.h>
#include <limits.h>
#include <stdarg.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/statfs.h>
#include <unistd.h>

#define REAL(name) ((int (*)())dlsym(RTLD_NEXT, name))

static const char *setting(const char *name, const char *path) {
  const char *folder = getenv("MOCK_FOLDER");
  char real[PATH_MAX];
  int saved = errno;
  int inside = folder && realpath(path, real) && strncmp(real, folder, strlen(folder)) == 0;
  errno = saved;
  return inside ? getenv(name) : NULL;
}

// The tests run one coordinator on each host, so a lock that is local to a host is always free.
static int mock_lock(const char *name, int fd, int *result) {
  char path[64];
  snprintf(path, sizeof path, "/proc/self/fd/%d", fd);
  const char *reach = setting(name, path);
  if (!reach) return 0;
  *result = strcmp(reach, "none") == 0 ? (errno = ENOSYS, -1) : 0;
  return 1;
}

int fdatasync(int fd) {
  char path[64];
  snprintf(path, sizeof path, "/proc/self/fd/%d", fd);
  return setting("MOCK_SYNC", path) ? (errno = EIO, -1) : REAL("fdatasync")(fd);
}

int flock(int fd, int operation) {
  int result;
  return mock_lock("MOCK_FLOCK", fd, &result) ? result : REAL("flock")(fd, operation);
}

int fcntl(int fd, int command, ...) {
  va_list rest;
  va_start(rest, command);
  void *argument = va_arg(rest, void *);
  va_end(rest);
  int result;
  if (command == F_OFD_SETLK && mock_lock("MOCK_FCNTL", fd, &result)) return result;
  return REAL("fcntl")(fd, command, argument);
}

int statfs64(const char *path, struct statfs64 *facts) {
  int result = REAL("statfs64")(path, facts);
  const char *type = setting("MOCK_TYPE", path);
  if (type) facts->f_type = strtol(type, NULL, 16);
  return result;
}

int statfs(const char *path, struct statfs *facts) { return statfs64(path, (struct statfs64 *)facts); }

int open64(const char *path, int flags, ...) {
  va_list rest;
  va_start(rest, flags);
  int mode = va_arg(rest, int);
  va_end(rest);
  if (strcmp(path, "/proc/sys/kernel/random/boot_id") == 0) path = getenv("MOCK_BOOT");
  // The disk below would ask for aligned transfers, as NFS does not.
  return REAL("open64")(path, flags & ~O_DIRECT, mode);
}

// Which of the two names libuv calls depends on how it was built.
int open(const char *path, int flags, ...) __attribute__((alias("open64")));

int gethostname(char *name, size_t length) {
  snprintf(name, length, "%s", getenv("MOCK_HOST"));
  return 0;
}
