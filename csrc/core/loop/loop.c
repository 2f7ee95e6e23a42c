#include "loop.h"

#include <math.h>
#include <stdio.h>

#include "../async/cancel.h"
#include "../async/scope_work.h"
#include "../async/wait.h"
#include "../promise/queue.h"
#include "../realm/watchdog.h"
#include "../run/core.h"
#include "../run/loose.h"
#include "../run/reports.h"
#include "../sync/aside.h"
#include "interrupt.h"
#include "mailbox.h"

static const Upcalls UPCALLS = {.realm_changed = watchdog_follow_context,
                                .member_settled = member_leave,
                                .member_follows_thenable = member_follows_thenable,
                                .promise_wanted = loose_tighten,
                                .operation_wanted = aside_rejoin,
                                .calls_piled_up = loose_search,
                                .task_counted = scope_count_task,
                                .batch_ended = interrupt_check};

static lua_Integer count_forgotten_jobs(lua_State *L, Runtime *rt) {
  lua_Integer count = rt->default_queue->ring.size + rt->timers->referenced[TASK_TICK];
  while (queue_take_ready(L, rt)) {
    count += ((Queue *)lua_touserdata(L, -1))->ring.size;
    lua_pop(L, 1);
  }
  return count;
}

static void add_count(luaL_Buffer *text, lua_Integer count, const char *noun) {
  if (count == 0) return;
  lua_pushfstring(text->L, "%s%I %s%s", luaL_bufflen(text) > 0 ? ", " : "", count, noun,
                  count == 1 ? "" : "s");
  luaL_addvalue(text);
}

/* [-0, +1, m] Pushes the counts of the work that is left, or else nil. */
static void push_work_left(lua_State *L, Runtime *rt) {
  lua_Integer jobs = count_forgotten_jobs(L, rt);
  lua_Integer rejections = rejections_count(L, rt);
  lua_Integer timers = 0;
  for (int kind = TASK_TIMEOUT; kind <= TASK_FRAME; kind++) timers += rt->timers->referenced[kind];
  if (jobs + rejections + timers == 0) {
    lua_pushnil(L);
    return;
  }
  luaL_Buffer text;
  luaL_buffinit(L, &text);
  add_count(&text, jobs, "job");
  add_count(&text, timers, "timer");
  add_count(&text, rejections, "unreported rejection");
  luaL_pushresult(&text);
}

void loop_note_work_left(lua_State *L, Runtime *rt) {
  if (rt->loop->has_noted_work_left) return;
  rt->loop->has_noted_work_left = true;
  reserve_stack(L, 0);
  push_work_left(L, rt);
  loop_set_value(L, rt, LOOP_WORK_LEFT);
}

/* The tickets go before the mailbox, whose posts may free what their `on_cancel` uses. */
static int close_runtime(lua_State *L) {
  Runtime *rt = upvalue_runtime(L);
  rt->closed = true;
  interrupt_forget(rt);
  if (loop_push_value(L, rt, LOOP_CANCEL_TICKETS) != LUA_TNIL) lua_pcall(L, 0, 0, 0);
  mailbox_close(rt);
  loop_note_work_left(L, rt);
  if (loop_push_value(L, rt, LOOP_CLOSE_LISTENER) != LUA_TNIL) {
    loop_push_value(L, rt, LOOP_WORK_LEFT);
    lua_call(L, 1, 0);
  } else if (!rt->loop->is_quiet && loop_push_value(L, rt, LOOP_WORK_LEFT) != LUA_TNIL) {
    (void)fprintf(stderr, "microtask: the script ended with work left (%s); call microtask.run()\n",
                  lua_tostring(L, -1));
  }
  return 0;
}

Runtime *loop_open(lua_State *L) {
  system_fill_standard_descriptors();
  Runtime *rt = core_open(L, &UPCALLS);
  Loop *loop = lua_newuserdatauv(L, sizeof *loop, LOOP_FIND_POLLER);
  *loop = (Loop){
      .long_task_ms = 50, .silence_ms = 20, .poller_descriptor = -1, .host_wakes_at = HUGE_VAL};
  rt->loop = loop;
  lua_createtable(L, 0, 1);
  push_closure(L, rt, close_runtime, 0);
  lua_setfield(L, -2, "__gc");
  lua_setmetatable(L, -2);
  set_root(L, rt, ROOT_LOOP);
  return rt;
}
