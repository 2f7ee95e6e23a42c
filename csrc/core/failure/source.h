/* Where code is: "file:line" for a function or a thread. The library's own code has none. */
#ifndef MICROTASK_SOURCE_H
#define MICROTASK_SOURCE_H

#include "state.h"

/* How far to look on a stack for the user's code. */
#define MAX_FRAMES_SEARCHED 64

/*
 * A *site* is a source that is not text yet: a callable or nil on the stack, and a line, which is 0
 * for where that is defined.
 */

/* [-0, +(0|1), -] The site of the user's first frame from `level` up to `end`, or else just 0. */
INTERNAL int find_users_site(lua_State *L, const Runtime *rt, lua_State *thread, int level,
                             int end);

/* [-1, +1, m] */
INTERNAL void replace_site_with_source(lua_State *L, Runtime *rt, int line);

/*
 * [-0, +1, m] Pushes the name of a chunk, whole, where Lua would cut a long one. A tracer must tell
 * apart a realm's chunks of one name, so for it their hidden part follows, between two bytes 1.
 */
INTERNAL const char *push_chunk_name(lua_State *L, const Runtime *rt, const lua_Debug *info);

/* Turns that on, for names that a tracer will get, or off again. */
static inline void mark_chunk_names(Runtime *rt, bool is_on) {
  edit_failure_state(rt)->marks_chunks = is_on;
}

/* Each pushes a string, or else nil. [-0, +1, m] */
INTERNAL void push_source_of_function(lua_State *L, Runtime *rt, Index function);
INTERNAL void push_source_of_line(lua_State *L, Runtime *rt, Index function, int line);
INTERNAL void push_source_of_thread(lua_State *L, Runtime *rt, lua_State *thread, int level);

/* [-0, +1, m] The same for the user's outermost function on a stack that is not too deep. */
INTERNAL void push_source_of_outermost(lua_State *L, Runtime *rt, lua_State *thread);

#endif
