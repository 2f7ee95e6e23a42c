/* Where code is: "file:line" for a function, a call or a job. The library's own code has none. */
#ifndef MICROTASK_SOURCE_H
#define MICROTASK_SOURCE_H

#include "../base/runtime.h"

/* Each pushes a string, or else nil. [-0, +1, m] */
INTERNAL void push_source_of_function(lua_State *L, Runtime *rt, Index function);
INTERNAL void push_source_of_line(lua_State *L, Runtime *rt, Index function, int line);
INTERNAL void push_source_of_thread(lua_State *L, Runtime *rt, lua_State *thread, int level);
INTERNAL void push_source_of_caller(lua_State *L, Runtime *rt);
INTERNAL void push_source_of_call(lua_State *L, Runtime *rt, Index call);
INTERNAL void push_source_of_job(lua_State *L, Runtime *rt, Index job);
INTERNAL void push_source_of_next_job(lua_State *L, Runtime *rt, Index queue);

#endif
