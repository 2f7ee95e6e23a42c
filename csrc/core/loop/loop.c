#include "loop.h"

#include <math.h>
#include <stdio.h>

#include "../debug/profiler.h"
#include "../debug/sampler.h"
#include "../promise/queue.h"
#include "../run/core.h"
#include "../run/reports.h"
#include "interrupt.h"
#include "mailbox.h"
#include "roll_call.h"

static lua_Integer count_forgotten_jobs(lua_State *L, Runtime *rt) {
  lua_Integer count = default_queue(rt)->ring.size + timer_state(rt)->referenced[TASK_TICK];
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
  for (int kind = TASK_TIMEOUT; kind <= TASK_FRAME; kind++)
    timers += timer_state(rt)->referenced[kind];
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
  if (loop_state(rt)->has_noted_work_left) return;
  edit_loop_state(rt)->has_noted_work_left = true;
  reserve_stack(L, 0);
  push_work_left(L, rt);
  loop_set_value(L, rt, LOOP_WORK_LEFT);
}

void loop_add_ticket(lua_State *L, Runtime *rt, lua_Integer ticket) {
  push_root(L, rt, ROOT_TICKETS);
  lua_insert(L, -2);
  lua_rawseti(L, -2, ticket);
  lua_pop(L, 1);
  edit_loop_state(rt)->ticket_count++;
}

bool loop_take_ticket(lua_State *L, Runtime *rt, lua_Integer ticket) {
  push_root(L, rt, ROOT_TICKETS);
  if (lua_rawgeti(L, -1, ticket) == LUA_TNIL) {
    lua_pop(L, 2);
    return false;
  }
  lua_pushnil(L);
  lua_rawseti(L, -3, ticket);
  lua_remove(L, -2);
  edit_loop_state(rt)->ticket_count--;
  return true;
}

/* The tickets go before the mailbox, whose posts may free what their `on_cancel` uses. */
static int close_runtime(lua_State *L) {
  Runtime *rt = upvalue_runtime(L);
  runtime_mark_closed(rt);
  interrupt_forget(rt);
  profiler_leave(rt);
  roll_call_leave(rt);
  sampler_close_all(rt);
  if (loop_push_value(L, rt, LOOP_CANCEL_TICKETS) != LUA_TNIL) lua_pcall(L, 0, 0, 0);
  mailbox_close(rt);
  loop_note_work_left(L, rt);
  if (loop_push_value(L, rt, LOOP_CLOSE_LISTENER) != LUA_TNIL) {
    loop_push_value(L, rt, LOOP_WORK_LEFT);
    lua_call(L, 1, 0);
  } else if (!loop_state(rt)->settings.is_quiet &&
             loop_push_value(L, rt, LOOP_WORK_LEFT) != LUA_TNIL) {
    (void)fprintf(stderr, "microtask: the script ended with work left (%s); call microtask.run()\n",
                  lua_tostring(L, -1));
  }
  return 0;
}

Runtime *loop_open(lua_State *L) {
  system_fill_standard_descriptors();
  Runtime *rt = core_open(L, sizeof(Loop), interrupt_check);
  Loop *loop = edit_loop_state(rt);
  loop->settings = (LoopSettings){.silence_ms = 20, .host_wakes_at = HUGE_VAL};
  loop->poller_descriptor = -1;
  list_init(&loop->batch);
  new_root_table(L, rt, ROOT_TICKETS, NULL);
  lua_newuserdatauv(L, 0, LOOP_FIND_POLLER);
  lua_createtable(L, 0, 1);
  push_closure(L, rt, close_runtime, 0);
  lua_setfield(L, -2, "__gc");
  lua_setmetatable(L, -2);
  set_root(L, rt, ROOT_LOOP);
  return rt;
}
