/*
 * The events that a layer announces to one above it. Every other call in the library runs
 * downwards. `loop/loop.c` says who hears each.
 */
#ifndef MICROTASK_UPCALLS_H
#define MICROTASK_UPCALLS_H

#include "prelude.h"

typedef struct Upcalls {
  /* [-0, +0, -] The current realm has changed. */
  void (*realm_changed)(lua_State *L, Runtime *rt);
  /* [-0, +0, m] A promise that is enrolled in a scope has settled. */
  void (*member_settled)(lua_State *L, Runtime *rt, Index member);
  /* [-0, +0, m] Such a promise has begun to follow a thenable. */
  void (*member_follows_thenable)(lua_State *L, Runtime *rt, Index member);
  /* [-0, +0, m] A loose promise is about to get a reaction. See `reaction_list.h`. */
  void (*promise_wanted)(lua_State *L, Runtime *rt, Index promise);
  /* [-0, +0, e] An operation that is set aside is about to be given to a combinator. */
  void (*operation_wanted)(lua_State *L, Runtime *rt, Index operation);
  /* [-0, +0, m] Many coroutines have been made, because the calls that have them go on. */
  void (*calls_piled_up)(lua_State *L, Runtime *rt);
  /* [-0, +0, m] A task of some scope has begun to wait (1), or has run or been cancelled (-1). */
  void (*task_counted)(lua_State *L, Runtime *rt, Index task, int change);
  /* [-0, +0, e] A checkpoint has run a batch of jobs. */
  void (*batch_ended)(lua_State *L, Runtime *rt);
} Upcalls;

#endif
