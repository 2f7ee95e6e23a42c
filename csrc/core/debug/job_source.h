/* "file:line" for the running code, an async call or a job. */
#ifndef MICROTASK_JOB_SOURCE_H
#define MICROTASK_JOB_SOURCE_H

#include "../failure/source.h"

/* Each pushes a string, or else nil. [-0, +1, m] */
INTERNAL void push_source_of_caller(lua_State *L, Runtime *rt);
INTERNAL void push_source_of_call(lua_State *L, Runtime *rt, Index call);
INTERNAL void push_source_of_job(lua_State *L, Runtime *rt, Index job);
INTERNAL void push_source_of_next_job(lua_State *L, Runtime *rt, Index queue);

/* Each pushes a site, as `failure/source.h` has it, and returns its line. [-0, +1, -] */
INTERNAL int push_site_of_caller(lua_State *L, Runtime *rt, int level);
INTERNAL int push_site_of_job(lua_State *L, Runtime *rt, Index job);

#endif
