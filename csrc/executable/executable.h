/*
 * The executable: Lua, the C modules of the three rocks and their libraries, linked into one file.
 * The Lua modules are in an archive at its end, where `microtask build` also puts a program.
 */
#ifndef MICROTASK_EXECUTABLE_H
#define MICROTASK_EXECUTABLE_H

#include <lauxlib.h>
#include <lua.h>
#include <stdbool.h>
#include <stddef.h>

/* lua/microtask/packing/archive.lua lists their names. */
typedef struct Entry {
  const char *bytes; /* NULL if there is no such entry */
  size_t size;
} Entry;

/* archive.c */

/* If the file is not whole, says so and ends the process. It comes before any other call. */
void archive_check(void);
Entry archive_find(const char *name);

static inline bool is_built_program(void) {
  return archive_find("[main]").bytes != NULL;
}

/* libraries.c */

/* [-0, +1, e] Pushes a function of a shared library that is in the archive. */
void push_packed_function(lua_State *L, Entry library, const char *module, const char *function);

#endif
