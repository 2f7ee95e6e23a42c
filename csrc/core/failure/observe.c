#include "observe.h"

#include "frames.h"

static int emit_protected(lua_State *L) {
  Runtime *rt = lua_touserdata(L, 1);
  events_emit(L, rt, (Event)lua_tointeger(L, 2), lua_gettop(L) - 2);
  return 0;
}

/* The runtime is in the middle of a step, which even a failed report must not cut. */
void observe_event(lua_State *L, Runtime *rt, Event event, int n) {
  Index top = lua_gettop(L) - n;
  if (!rt->in_observer && events_heard(rt, event) && lua_checkstack(L, 3)) {
    lua_pushcfunction(L, emit_protected);
    lua_pushlightuserdata(L, rt);
    lua_pushinteger(L, event);
    lua_rotate(L, top + 1, 3);
    rt->in_observer = true;
    lua_pcall(L, n + 2, 0, 0);
    rt->in_observer = false;
  }
  lua_settop(L, top);
}

bool observe_wants_steps(const Runtime *rt) {
  return !rt->in_observer && events_heard(rt, EVENT_STEP);
}

void observe_step(lua_State *L, Runtime *rt, const char *step, int n) {
  lua_pushstring(L, step);
  lua_insert(L, -(n + 1));
  observe_event(L, rt, EVENT_STEP, n + 1);
}

void observe_subject(lua_State *L, Runtime *rt, const char *step, Index subject) {
  if (!observe_wants_steps(rt)) return;
  reserve_stack(L, 0);
  lua_pushvalue(L, subject);
  observe_step(L, rt, step, 1);
}

void observe_job(lua_State *L, Runtime *rt, const char *step, Index queue, Index job) {
  if (!observe_wants_steps(rt)) return;
  reserve_stack(L, 0);
  lua_pushvalue(L, job);
  lua_pushvalue(L, queue);
  observe_step(L, rt, step, 2);
}

void observe_init(lua_State *L, Runtime *rt, Index promise, Index parent) {
  reserve_stack(L, 0);
  lua_pushvalue(L, promise);
  if (parent != 0)
    lua_pushvalue(L, parent);
  else
    lua_pushnil(L);
  observe_event(L, rt, EVENT_INIT, 2);
}

void observe_settled(lua_State *L, Runtime *rt, Index promise) {
  reserve_stack(L, 0);
  lua_pushvalue(L, promise);
  observe_event(L, rt, EVENT_SETTLED, 1);
}

void observe_failure(lua_State *L, Runtime *rt, Index failure, Event event) {
  if (!observe_wants_steps(rt)) return;
  reserve_stack(L, 0);
  lua_pushstring(L, event == EVENT_UNCAUGHT_ERROR     ? "uncaught error"
                    : event == EVENT_SUPPRESSED_ERROR ? "suppressed error"
                                                      : "unhandled rejection");
  rt->marks_chunks = true;
  failure_push_report(L, rt, failure, "");
  rt->marks_chunks = false;
  lua_pushboolean(L, event != EVENT_SUPPRESSED_ERROR && !failure_is_heard(L, rt, failure, event));
  observe_step(L, rt, "failed", 3);
}
