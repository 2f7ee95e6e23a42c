#include "long_task.h"

#include "../context/context.h"
#include "../failure/events.h"
#include "../timer/clock.h"

void long_task_report(lua_State *L, Runtime *rt, double duration_ms) {
  edit_run_state(rt)->long_tasks++;
  if (!events_heard(rt, EVENT_LONG_TASK)) {
    blame_forget(L, rt);
    return;
  }
  const Realm *realm = blame_push_facts(L, rt);
  blame_forget(L, rt);
  set_number(L, "durationMs", duration_ms);
  lua_createtable(L, 0, 2);
  set_number(L, "durationMs", duration_ms);
  lua_pushliteral(L, "another realm");
  lua_setfield(L, -2, "source");
  events_emit_facts(L, rt, EVENT_LONG_TASK, realm);
}

typedef struct Timed {
  Body body;
  void *data;
} Timed;

static void run_timed(lua_State *L, Runtime *rt, void *data) {
  const Timed *timed = data;
  double start = program_now(rt);
  timed->body(L, rt, timed->data);
  double ms = program_now(rt) - start;
  if (ms < run_state(rt)->long_task_ms) return;
  edit_run_state(rt)->reported_ms += ms;
  context_reset(L, rt);
  long_task_report(L, rt, ms);
}

/*
 * The loop may be in the middle of a task, whose stretches wait meanwhile. That task includes this
 * checkpoint only if it includes the caller, as it does after a top-level await.
 */
bool long_task_run_checkpoint(lua_State *L, Runtime *rt, Body body, void *data) {
  bool is_in_task = run_state(rt)->blame.is_in_stretch;
  bool was_sampling = run_state(rt)->blame.is_sampling;
  blame_set_aside(L, rt);
  blame_take_control(rt);
  bool ok = run_below_top_level(L, rt, run_timed, &(Timed){body, data}, 1);
  blame_give_control(rt, was_sampling);
  if (!is_in_task) blame_forget(L, rt);
  blame_bring_back(L, rt);
  return ok;
}
