/* Reading the archive. The system has mapped it with the rest of the file, so nothing is opened. */
#include <errno.h>
#include <signal.h>
#include <stdint.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#include "executable.h"

#define MARK "MTARCHV1"
#define MARK_SIZE (sizeof MARK - 1)

typedef struct IndexEntry {
  uint64_t name_offset, offset, size;
} IndexEntry;

typedef struct Archive {
  char mark[MARK_SIZE];
  uint64_t size, count;
  IndexEntry index[];
} Archive;

/* cmake/executable/archive.ld places it. */
extern const Archive microtask_archive;

static const char *at_offset(uint64_t offset) {
  return (const char *)&microtask_archive + offset;
}

static void say(const char *text) {
  if (write(STDERR_FILENO, text, strlen(text)) < 0) _exit(EXIT_FAILURE);
}

static void end_as_cut_short(int signal_number) {
  (void)signal_number;
  say(program_invocation_name);
  say(": this file has been cut short: copy it or build it again\n");
  _exit(EXIT_FAILURE);
}

/* Past the end of a file, its last page reads as zeros, and any later one raises SIGBUS. */
void archive_check(void) {
  void (*before)(int) = signal(SIGBUS, end_as_cut_short);
  if (memcmp(microtask_archive.mark, MARK, MARK_SIZE) != 0 ||
      microtask_archive.size < sizeof(Archive) ||
      memcmp(at_offset(microtask_archive.size - MARK_SIZE), MARK, MARK_SIZE) != 0) {
    end_as_cut_short(0);
  }
  (void)signal(SIGBUS, before);
}

static int compare_name(const void *name, const void *entry) {
  return strcmp(name, at_offset(((const IndexEntry *)entry)->name_offset));
}

Entry archive_find(const char *name) {
  const IndexEntry *found =
      bsearch(name, microtask_archive.index, microtask_archive.count, sizeof *found, compare_name);
  return found == NULL ? (Entry){NULL, 0} : (Entry){at_offset(found->offset), found->size};
}
