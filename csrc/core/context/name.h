/*
 * The name of some work is the text of its context's label. `named` makes a label of its own for
 * each call, and a driver may give any value, as the server gives a request. So two labels with
 * equal text still tell two pieces of work apart.
 *
 * A name inside another takes its place, and remembers only the outermost. So work that starts
 * itself again under a new name, for ever, holds two labels and not a chain.
 */
#ifndef MICROTASK_NAME_H
#define MICROTASK_NAME_H

#include "context.h"

/* [-0, +1, m] Pushes a new label for the string at `text`, inside that of the current context. */
INTERNAL void label_new(lua_State *L, Runtime *rt, Index text);

/* [-0, +1, -] Pushes the outermost label around one that `label_new` made, or else nil. */
INTERNAL void label_push_outermost(lua_State *L, const Runtime *rt, Index label);

/*
 * [-0, +1, m] Pushes a label as one line of UTF-8, in which any other byte reads as `\x1B` does. It
 * calls a driver's `__tostring`, in protected mode.
 */
INTERNAL const char *label_push_text(lua_State *L, Runtime *rt, Index label);

/*
 * [-1, +2, m] Replaces a context with its name and its label, or with two nils, and returns the
 * name or NULL. A debug hook may call it, after `context_push`. To see only whether the name has
 * changed, compare the label, which `context_push_part` gives without allocating.
 */
INTERNAL const char *context_push_name(lua_State *L, Runtime *rt);

#endif
