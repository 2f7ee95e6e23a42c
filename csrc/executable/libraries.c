/*
 * Loading the C modules that a built program holds. `dlopen` takes only a path, so each is copied
 * to a file in memory, which has a path in /proc. Without that it goes to TMPDIR for a moment.
 */
#include <dlfcn.h>
#include <errno.h>
#include <fcntl.h>
#include <limits.h>
#include <pthread.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <unistd.h>

#include "executable.h"

/* As with a library on the disk, all the states of the process share one copy. */
typedef struct Library Library;
struct Library {
  const char *bytes;
  void *handle;
  Library *next;
};

static Library *loaded;
static pthread_mutex_t loading = PTHREAD_MUTEX_INITIALIZER;

typedef char Problem[PATH_MAX + 256];

/* Gives NULL. */
static void *note_failure(Problem problem, const char *path) {
  (void)snprintf(problem, sizeof(Problem), "it needs /proc or a writable TMPDIR: %s: %s", path,
                 strerror(errno));
  return NULL;
}

static void *fill_and_open(int file, const char *path, Entry library, Problem problem) {
  for (size_t done = 0; done < library.size;) {
    ssize_t count = write(file, library.bytes + done, library.size - done);
    if (count < 0 && errno != EINTR) return note_failure(problem, path);
    done += count < 0 ? 0 : (size_t)count;
  }
  void *handle = dlopen(path, RTLD_NOW | RTLD_LOCAL);
  if (handle == NULL) (void)snprintf(problem, sizeof(Problem), "%s", dlerror());
  return handle;
}

/* The file stays open. `dlopen` would take the next one with that number for the same library. */
static void *open_in_memory(Entry library, const char *module, Problem problem) {
  char path[sizeof "/proc/self/fd/2147483647"];
  int file = memfd_create(module, MFD_CLOEXEC);
  if (file < 0) return NULL;
  (void)snprintf(path, sizeof path, "/proc/self/fd/%d", file);
  void *handle = access(path, R_OK) == 0 ? fill_and_open(file, path, library, problem) : NULL;
  if (handle == NULL) close(file);
  return handle;
}

static void *open_on_disk(Entry library, Problem problem) {
  const char *folder = secure_getenv("TMPDIR");
  char path[PATH_MAX];
  (void)snprintf(path, sizeof path, "%s/microtask-XXXXXX", folder && *folder ? folder : "/tmp");
  int file = mkostemp(path, O_CLOEXEC);
  if (file < 0) return *problem == '\0' ? note_failure(problem, path) : NULL;
  void *handle = fill_and_open(file, path, library, problem);
  unlink(path);
  close(file);
  return handle;
}

static void *find_or_open(Entry library, const char *module, Problem problem) {
  for (const Library *known = loaded; known != NULL; known = known->next) {
    if (known->bytes == library.bytes) return known->handle;
  }
  void *handle = open_in_memory(library, module, problem);
  if (handle == NULL) handle = open_on_disk(library, problem);
  Library *known = handle == NULL ? NULL : malloc(sizeof *known);
  if (known != NULL) {
    *known = (Library){library.bytes, handle, loaded};
    loaded = known;
  }
  return handle;
}

void push_packed_function(lua_State *L, Entry library, const char *module, const char *function) {
  Problem problem = "";
  pthread_mutex_lock(&loading);
  void *handle = find_or_open(library, module, problem);
  pthread_mutex_unlock(&loading);
  lua_CFunction opener = NULL;
  if (handle != NULL) *(void **)&opener = dlsym(handle, function);
  if (opener == NULL)
    luaL_error(L, "error loading module '%s':\n\t%s", module, handle == NULL ? problem : dlerror());
  lua_pushcfunction(L, opener);
}
