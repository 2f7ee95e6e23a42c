/* Rejections that nothing has handled, from the moment they happen until they are reported. */
#ifndef MICROTASK_REJECTIONS_H
#define MICROTASK_REJECTIONS_H

#include "state.h"

/* [-0, +0, m] */
INTERNAL void rejections_track(lua_State *L, Runtime *rt, Index promise);

/*
 * [-1, +0, m] Notes the "file:line" on top as the one that began a promise's work. The library's
 * own work fails in none of the user's frames, so a report would otherwise have no place to show.
 */
INTERNAL void rejections_note_site(lua_State *L, Runtime *rt, Index promise);

/* [-0, +1, -] Pushes that site, or nil. */
INTERNAL void rejections_push_site(lua_State *L, Runtime *rt, Index promise);

/* [-0, +0, -] Moves that site to the failure of a promise that has just been rejected. */
INTERNAL void rejections_apply_site(lua_State *L, Runtime *rt, Index promise);

/* [-1, +1, m] Replaces a failure with one that belongs where the node was made, for a report. */
INTERNAL void failure_move_to_node(lua_State *L, const Runtime *rt, Index node);

/* [-0, +1, m] Pushes such a failure for a promise that is rejected. */
INTERNAL Index rejections_push_failure(lua_State *L, const Runtime *rt, Index promise);

/* [-0, +0, m] Notes that a wait for the promise has ended, because of a cancellation's failure. */
INTERNAL void rejections_give_up(lua_State *L, Runtime *rt, Index promise, Index failure);

/* [-0, +0, m] Hears that a promise got a handler after it was reported. */
INTERNAL void rejections_handled_late(lua_State *L, Runtime *rt, Index promise);

/* [-1, +0, m] Tracks the list of rejections on top, which are older than all the others. */
INTERNAL void rejections_track_first(lua_State *L, Runtime *rt);

/* [-0, +1, m] Each pushes a list that awaits reports, returns its length, and starts another. */
INTERNAL lua_Integer rejections_take(lua_State *L, Runtime *rt);
INTERNAL lua_Integer rejections_take_handled_late(lua_State *L, Runtime *rt);

/* [-1, +0, -] Drops the handled ones from that part of the list on top, and returns its new end. */
INTERNAL lua_Integer rejections_skip_handled(lua_State *L, lua_Integer after, lua_Integer last);

#endif
