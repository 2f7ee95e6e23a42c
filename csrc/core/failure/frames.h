/* Turning recorded frames into the lines of a traceback. `lines` is a list of strings. */
#ifndef MICROTASK_FRAMES_H
#define MICROTASK_FRAMES_H

#include "state.h"

#define AWAITED "awaited at"
#define RESUMED "resumed at"

/* [-0, +0, m] Adds the user's frames from `level` on, after `heading` unless they come first. */
INTERNAL void frames_add_thread(lua_State *L, Runtime *rt, Index lines, lua_State *thread,
                                int level, const char *heading);

/* [-1, +1, m] Replaces the lines on top with a traceback, after `message` unless that is 0. */
INTERNAL void frames_join(lua_State *L, Index message);

/* [-0, +0, -] The heading for the frames that a failure was raised into. */
INTERNAL const char *frames_heading_after(lua_State *L, Index failure);

/* [-0, +0, m] Adds a chain of failures, the first cause first. */
INTERNAL void frames_add_chain(lua_State *L, Runtime *rt, Index lines, Index failure);

/*
 * [-0, +1, m] A failure's reason as text, after `preface` and before its traceback and labels.
 * Returns how many bytes come before those.
 */
INTERNAL size_t failure_push_report(lua_State *L, Runtime *rt, Index failure, const char *preface);

/* [-0, +1, m] Pushes the user's line that raised a failure, its causes aside, or else nil. */
INTERNAL void failure_push_place(lua_State *L, Runtime *rt, Index failure);

#endif
