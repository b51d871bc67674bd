// cached-mount FOLDER SECONDS: covers a folder with one host's view of it, with the faults of a network file system.
//
// 1. The kernel keeps pages until the file is opened again or its size is seen to change. It keeps attributes, names
//    and the absence of names for SECONDS.
// 2. As on NFS, a write is widened to the whole of each page that this host has read, and so undoes what another host
//    has written there since. O_DIRECT passes the cache.
// 3. Writes stay in this process until a sync, a close, a read or a stat, and are lost when it is killed.
// 4. flock is left to the kernel, so it holds on this host only. fcntl locks reach all hosts, but cannot be waited for.
//
// It has one thread, so requests take effect in the order in which they were made.
#define _GNU_SOURCE
#define FUSE_USE_VERSION 35
#include <dirent.h>
#include <errno.h>
#include <fuse3/fuse_lowlevel.h>
#include <linux/securebits.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/fsuid.h>
#include <sys/prctl.h>
#include <sys/resource.h>
#include <sys/xattr.h>
#include <unistd.h>

#define PAGE 4096
#define MIN(a, b) ((a) < (b) ? (a) : (b))
// The status to answer with after a system call.
#define STATUS(call) ((call) < 0 ? errno : 0)

struct page { size_t length; char bytes[PAGE]; };
struct held_write { struct held_write *next; off_t offset; size_t length; char bytes[]; };
// One owner's fcntl locks on one file, which are those of a descriptor of its own on the real file.
struct lock_holder { struct lock_holder *next; uint64_t owner, handle; int fd; };
struct node {
  struct node *next;
  ino_t number;
  int fd;
  char path[32];
  uint64_t lookups;
  struct page **pages;
  size_t page_count;
  struct held_write *first_write, *last_write;
  struct lock_holder *holders;
};

static struct node *root, *nodes;
static double cache_seconds;

static struct node *node_of(fuse_ino_t id) { return id == FUSE_ROOT_ID ? root : (struct node *)id; }

static struct node *add_node(int fd, ino_t number) {
  struct node *node = malloc(sizeof *node);
  *node = (struct node){.next = nodes, .number = number, .fd = fd};
  sprintf(node->path, "/proc/self/fd/%d", fd);
  return nodes = node;
}

static void drop_pages(struct node *node, size_t first, size_t end) {
  for (size_t index = first; index < MIN(end, node->page_count); index++) {
    free(node->pages[index]);
    node->pages[index] = NULL;
  }
}

static struct page *cached_page(struct node *node, off_t offset) {
  return (size_t)offset / PAGE < node->page_count ? node->pages[offset / PAGE] : NULL;
}

static void remember_page(struct node *node, size_t index, const char *bytes, size_t length) {
  if (index >= node->page_count) {
    size_t count = 2 * index + 1;
    node->pages = realloc(node->pages, count * sizeof *node->pages);
    while (node->page_count < count) node->pages[node->page_count++] = NULL;
  }
  drop_pages(node, index, index + 1);
  node->pages[index] = calloc(1, sizeof(struct page));
  memcpy(node->pages[index]->bytes, bytes, node->pages[index]->length = length);
}

static void hold_write(struct node *node, off_t offset, const char *bytes, size_t length) {
  struct held_write *held = malloc(sizeof *held + length);
  *held = (struct held_write){.offset = offset, .length = length};
  memcpy(held->bytes, bytes, length);
  *(node->first_write ? &node->last_write->next : &node->first_write) = held;
  node->last_write = held;
}

static int send_writes(struct node *node) {
  if (!node->first_write) return 0;
  int fd = open(node->path, O_WRONLY), status = 0;
  for (struct held_write *held; (held = node->first_write); free(held)) {
    if (pwrite(fd, held->bytes, held->length, held->offset) != (ssize_t)held->length) status = EIO;
    node->first_write = held->next;
  }
  close(fd);
  return status;
}

static int attributes(struct node *node, struct stat *result) {
  return send_writes(node) ?: STATUS(fstat(node->fd, result));
}

// Takes over the descriptor, or the error that opening it left.
static int make_entry(int fd, struct fuse_entry_param *entry) {
  *entry = (struct fuse_entry_param){.attr_timeout = cache_seconds, .entry_timeout = cache_seconds};
  if (fd < 0 || fstat(fd, &entry->attr) < 0) return errno;
  struct node *node = nodes;
  while (node && node->number != entry->attr.st_ino) node = node->next;
  if (node) close(fd);
  else node = add_node(fd, entry->attr.st_ino);
  node->lookups++;
  entry->ino = (fuse_ino_t)node;
  return attributes(node, &entry->attr);
}

static int open_name(fuse_ino_t parent, const char *name) { return openat(node_of(parent)->fd, name, O_PATH | O_NOFOLLOW); }

static void reply_made(fuse_req_t req, int status, fuse_ino_t parent, const char *name) {
  struct fuse_entry_param entry;
  status = status ?: make_entry(open_name(parent, name), &entry);
  status ? fuse_reply_err(req, status) : fuse_reply_entry(req, &entry);
}

// What is made next belongs to the caller. The kernel has checked the caller's rights already.
static void act_as_caller(fuse_req_t req) {
  const struct fuse_ctx *caller = fuse_req_ctx(req);
  setfsuid(caller->uid);
  setfsgid(caller->gid);
  umask(caller->umask);
}

static void on_init(void *unused, struct fuse_conn_info *connection) {
  connection->want |= FUSE_CAP_POSIX_ACL | FUSE_CAP_DONT_MASK;
  connection->want &= ~(FUSE_CAP_AUTO_INVAL_DATA | FUSE_CAP_ATOMIC_O_TRUNC | FUSE_CAP_HANDLE_KILLPRIV);
}

static void on_lookup(fuse_req_t req, fuse_ino_t parent, const char *name) {
  struct fuse_entry_param entry;
  int status = make_entry(open_name(parent, name), &entry);
  // An entry without a node says that the name is absent, and is cached like any other.
  status && status != ENOENT ? fuse_reply_err(req, status) : fuse_reply_entry(req, &entry);
}

static void on_forget(fuse_req_t req, fuse_ino_t id, uint64_t count) {
  struct node *node = node_of(id), **link = &nodes;
  if (node != root && (node->lookups -= count) == 0) {
    while (*link != node) link = &(*link)->next;
    *link = node->next;
    drop_pages(node, 0, SIZE_MAX);
    close(node->fd);
    free(node->pages);
    free(node);
  }
  fuse_reply_none(req);
}

static void on_getattr(fuse_req_t req, fuse_ino_t id, struct fuse_file_info *file) {
  struct stat result;
  int status = attributes(node_of(id), &result);
  status ? fuse_reply_err(req, status) : fuse_reply_attr(req, &result, cache_seconds);
}

static struct timespec time_to_set(int what, int given, int now, struct timespec time) {
  return what & given && !(what & now) ? time : (struct timespec){.tv_nsec = what & now ? UTIME_NOW : UTIME_OMIT};
}

static void on_setattr(fuse_req_t req, fuse_ino_t id, struct stat *to, int what, struct fuse_file_info *file) {
  struct node *node = node_of(id);
  int status = send_writes(node);
  if (what & FUSE_SET_ATTR_UID) status = status ?: STATUS(chown(node->path, to->st_uid, -1));
  if (what & FUSE_SET_ATTR_GID) status = status ?: STATUS(chown(node->path, -1, to->st_gid));
  if (what & FUSE_SET_ATTR_MODE) status = status ?: STATUS(chmod(node->path, to->st_mode));
  if (what & FUSE_SET_ATTR_SIZE) {
    drop_pages(node, 0, SIZE_MAX);
    status = status ?: STATUS(truncate(node->path, to->st_size));
  }
  struct timespec times[] = {time_to_set(what, FUSE_SET_ATTR_ATIME, FUSE_SET_ATTR_ATIME_NOW, to->st_atim),
                             time_to_set(what, FUSE_SET_ATTR_MTIME, FUSE_SET_ATTR_MTIME_NOW, to->st_mtim)};
  status = status ?: STATUS(utimensat(AT_FDCWD, node->path, times, 0));
  status ? (void)fuse_reply_err(req, status) : on_getattr(req, id, file);
}

static void on_mkdir(fuse_req_t req, fuse_ino_t parent, const char *name, mode_t mode) {
  act_as_caller(req);
  reply_made(req, STATUS(mkdirat(node_of(parent)->fd, name, mode)), parent, name);
}

static void on_symlink(fuse_req_t req, const char *target, fuse_ino_t parent, const char *name) {
  act_as_caller(req);
  reply_made(req, STATUS(symlinkat(target, node_of(parent)->fd, name)), parent, name);
}

static void on_link(fuse_req_t req, fuse_ino_t id, fuse_ino_t parent, const char *name) {
  int status = STATUS(linkat(AT_FDCWD, node_of(id)->path, node_of(parent)->fd, name, AT_SYMLINK_FOLLOW));
  reply_made(req, status, parent, name);
}

static void on_readlink(fuse_req_t req, fuse_ino_t id) {
  char target[PATH_MAX + 1] = {0};
  readlinkat(node_of(id)->fd, "", target, PATH_MAX) < 0 ? fuse_reply_err(req, errno) : fuse_reply_readlink(req, target);
}

static void on_unlink(fuse_req_t req, fuse_ino_t parent, const char *name) {
  fuse_reply_err(req, STATUS(unlinkat(node_of(parent)->fd, name, 0)));
}

static void on_rmdir(fuse_req_t req, fuse_ino_t parent, const char *name) {
  fuse_reply_err(req, STATUS(unlinkat(node_of(parent)->fd, name, AT_REMOVEDIR)));
}

static void on_rename(fuse_req_t req, fuse_ino_t from, const char *name, fuse_ino_t to, const char *new_name, unsigned flags) {
  // NFS has none of the flags either.
  fuse_reply_err(req, flags ? EINVAL : STATUS(renameat(node_of(from)->fd, name, node_of(to)->fd, new_name)));
}

static void on_open(fuse_req_t req, fuse_ino_t id, struct fuse_file_info *file) {
  drop_pages(node_of(id), 0, SIZE_MAX);
  int fd = file->fh = open(node_of(id)->path, file->flags & O_ACCMODE);
  fd < 0 ? fuse_reply_err(req, errno) : fuse_reply_open(req, file);
}

static void on_create(fuse_req_t req, fuse_ino_t parent, const char *name, mode_t mode, struct fuse_file_info *file) {
  act_as_caller(req);
  struct fuse_entry_param entry;
  char path[32];
  int fd = file->fh = openat(node_of(parent)->fd, name, O_RDWR | O_CREAT | O_EXCL, mode), status = STATUS(fd);
  // Another host has made it. On ESTALE the kernel looks the name up afresh, and checks the caller's rights.
  if (status == EEXIST && !(file->flags & O_EXCL)) status = ESTALE;
  sprintf(path, "/proc/self/fd/%d", fd);
  status = status ?: make_entry(open(path, O_PATH), &entry);
  status ? fuse_reply_err(req, status) : fuse_reply_create(req, &entry, file);
}

static void on_read(fuse_req_t req, fuse_ino_t id, size_t size, off_t offset, struct fuse_file_info *file) {
  char *bytes = malloc(size);
  ssize_t length = send_writes(node_of(id)) ? -1 : pread(file->fh, bytes, size, offset);
  for (ssize_t at = 0; at < length && !(file->flags & O_DIRECT); at += PAGE)
    remember_page(node_of(id), (offset + at) / PAGE, bytes + at, MIN(PAGE, length - at));
  length < 0 ? fuse_reply_err(req, errno) : fuse_reply_buf(req, bytes, length);
  free(bytes);
}

static void on_write(fuse_req_t req, fuse_ino_t id, const char *bytes, size_t size, off_t offset, struct fuse_file_info *file) {
  struct node *node = node_of(id);
  if (file->flags & O_DIRECT) drop_pages(node, offset / PAGE, (offset + size + PAGE - 1) / PAGE);
  for (size_t at = 0, length; at < size; at += length) {
    size_t inside = (offset + at) % PAGE;
    length = MIN(PAGE - inside, size - at);
    struct page *page = cached_page(node, offset + at);
    if (page) {
      memcpy(page->bytes + inside, bytes + at, length);
      if (page->length < inside + length) page->length = inside + length;
      hold_write(node, offset + at - inside, page->bytes, page->length);
    } else {
      hold_write(node, offset + at, bytes + at, length);
    }
  }
  int status = file->flags & (O_DIRECT | O_DSYNC) ? send_writes(node) : 0;
  status ? fuse_reply_err(req, status) : fuse_reply_write(req, size);
}

// The real disk stands for the server, which tests never crash, so it needs no sync.
static void on_fsync(fuse_req_t req, fuse_ino_t id, int data_only, struct fuse_file_info *file) {
  fuse_reply_err(req, send_writes(node_of(id)));
}

static int lock_descriptor(struct node *node, struct fuse_file_info *file) {
  struct lock_holder *holder = node->holders;
  while (holder && holder->owner != file->lock_owner) holder = holder->next;
  if (holder) return holder->fd;
  holder = malloc(sizeof *holder);
  *holder = (struct lock_holder){node->holders, file->lock_owner, file->fh, open(node->path, O_RDWR)};
  return (node->holders = holder)->fd;
}

static void drop_locks(struct node *node, uint64_t owner, uint64_t handle) {
  for (struct lock_holder **link = &node->holders, *holder; (holder = *link);) {
    if (holder->owner == owner || holder->handle == handle) {
      *link = holder->next;
      close(holder->fd);
      free(holder);
    } else {
      link = &holder->next;
    }
  }
}

static void on_getlk(fuse_req_t req, fuse_ino_t id, struct fuse_file_info *file, struct flock *lock) {
  lock->l_pid = 0;
  int status = STATUS(fcntl(lock_descriptor(node_of(id), file), F_OFD_GETLK, lock));
  lock->l_pid = 0;
  status ? fuse_reply_err(req, status) : fuse_reply_lock(req, lock);
}

static void on_setlk(fuse_req_t req, fuse_ino_t id, struct fuse_file_info *file, struct flock *lock, int waits) {
  lock->l_pid = 0;
  int status = STATUS(fcntl(lock_descriptor(node_of(id), file), F_OFD_SETLK, lock));
  fuse_reply_err(req, status == EAGAIN && waits ? ENOLCK : status);
}

// A process's locks end when it closes any descriptor of the file.
static void on_flush(fuse_req_t req, fuse_ino_t id, struct fuse_file_info *file) {
  int status = send_writes(node_of(id));
  drop_locks(node_of(id), file->lock_owner, 0);
  fuse_reply_err(req, status);
}

// An open file description's locks end with it.
static void on_release(fuse_req_t req, fuse_ino_t id, struct fuse_file_info *file) {
  send_writes(node_of(id));
  drop_locks(node_of(id), 0, file->fh);
  fuse_reply_err(req, STATUS(close(file->fh)));
}

static void on_opendir(fuse_req_t req, fuse_ino_t id, struct fuse_file_info *file) {
  file->fh = (uint64_t)opendir(node_of(id)->path);
  file->fh ? fuse_reply_open(req, file) : fuse_reply_err(req, errno);
}

static void on_readdir(fuse_req_t req, fuse_ino_t id, size_t size, off_t offset, struct fuse_file_info *file) {
  char listing[size];
  size_t used = 0;
  seekdir((DIR *)file->fh, offset);
  for (struct dirent *entry; (entry = readdir((DIR *)file->fh));) {
    struct stat facts = {.st_ino = entry->d_ino, .st_mode = DTTOIF(entry->d_type)};
    size_t length = fuse_add_direntry(req, listing + used, size - used, entry->d_name, &facts, entry->d_off);
    if (length > size - used) break;
    used += length;
  }
  fuse_reply_buf(req, listing, used);
}

static void on_releasedir(fuse_req_t req, fuse_ino_t id, struct fuse_file_info *file) {
  fuse_reply_err(req, STATUS(closedir((DIR *)file->fh)));
}

static void on_statfs(fuse_req_t req, fuse_ino_t id) {
  struct statvfs facts;
  fstatvfs(root->fd, &facts) < 0 ? fuse_reply_err(req, errno) : fuse_reply_statfs(req, &facts);
}

static void on_getxattr(fuse_req_t req, fuse_ino_t id, const char *name, size_t size) {
  char value[size + 1];
  ssize_t length = getxattr(node_of(id)->path, name, value, size);
  length < 0 ? fuse_reply_err(req, errno) : size ? fuse_reply_buf(req, value, length) : fuse_reply_xattr(req, length);
}

static void on_setxattr(fuse_req_t req, fuse_ino_t id, const char *name, const char *value, size_t size, int flags) {
  fuse_reply_err(req, STATUS(setxattr(node_of(id)->path, name, value, size, flags)));
}

static void on_removexattr(fuse_req_t req, fuse_ino_t id, const char *name) {
  fuse_reply_err(req, STATUS(removexattr(node_of(id)->path, name)));
}

static const struct fuse_lowlevel_ops operations = {
    .init = on_init, .lookup = on_lookup, .forget = on_forget, .getattr = on_getattr, .setattr = on_setattr,
    .mkdir = on_mkdir, .symlink = on_symlink, .link = on_link, .readlink = on_readlink, .unlink = on_unlink,
    .rmdir = on_rmdir, .rename = on_rename, .open = on_open, .create = on_create, .read = on_read, .write = on_write,
    .fsync = on_fsync, .getlk = on_getlk, .setlk = on_setlk, .flush = on_flush, .release = on_release,
    .opendir = on_opendir, .readdir = on_readdir, .releasedir = on_releasedir, .statfs = on_statfs,
    .getxattr = on_getxattr, .setxattr = on_setxattr, .removexattr = on_removexattr};

int main(int count, char **words) {
  if (count != 3) return fputs("usage: cached-mount FOLDER SECONDS\n", stderr), 2;
  cache_seconds = atof(words[2]);
  root = add_node(open(words[1], O_PATH | O_DIRECTORY), 0);
  // It keeps a descriptor for each name that the kernel has cached.
  struct rlimit descriptors;
  getrlimit(RLIMIT_NOFILE, &descriptors);
  descriptors.rlim_cur = descriptors.rlim_max;
  setrlimit(RLIMIT_NOFILE, &descriptors);
  // Root keeps its rights while it makes files for others.
  if (prctl(PR_SET_SECUREBITS, SECBIT_NO_SETUID_FIXUP) < 0) return perror("prctl"), 1;
  char *options[] = {words[0], "-o", "allow_other,default_permissions,fsname=shared,subtype=cached"};
  struct fuse_args arguments = FUSE_ARGS_INIT(3, options);
  struct fuse_session *session = fuse_session_new(&arguments, &operations, sizeof operations, NULL);
  if (!session || fuse_session_mount(session, words[1]) || fuse_daemonize(0)) return 1;
  return fuse_session_loop(session) != 0;
}
