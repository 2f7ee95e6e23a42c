#include "loop.h"

#include "../promise/queue.h"
#include "../promise/rejections.h"
#include "../run/core.h"
#include "../timer/task.h"
#include "interrupt.h"
#include "mailbox.h"

static const Host HOST = {task_start_own_timer, task_cancel, tasks_drop_ticks, interrupt_check,
                          system_clock};

static lua_Integer count_forgotten_jobs(lua_State *L, Runtime *rt) {
  lua_Integer count = rt->default_queue->ring.size + rt->loop->referenced[TASK_TICK];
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

static int close_runtime(lua_State *L) {
  Runtime *rt = upvalue_runtime(L);
  const Loop *loop = rt->loop;
  rt->closed = true;
  interrupt_forget(rt);
  mailbox_close(rt);
  if (loop->is_quiet) return 0;
  reserve_stack(L, 0);
  lua_Integer jobs = count_forgotten_jobs(L, rt);
  lua_Integer rejections = rejections_count(L, rt);
  lua_Integer timers = 0;
  for (int kind = TASK_TIMEOUT; kind <= TASK_FRAME; kind++) timers += loop->referenced[kind];
  if (jobs + rejections + timers == 0) return 0;
  luaL_Buffer text;
  luaL_buffinit(L, &text);
  add_count(&text, jobs, "job");
  add_count(&text, timers, "timer");
  add_count(&text, rejections, "unreported rejection");
  luaL_pushresult(&text);
  lua_writestringerror("microtask: the script ended with work left (%s); call microtask.run()\n",
                       lua_tostring(L, -1));
  return 0;
}

Runtime *loop_open(lua_State *L) {
  Runtime *rt = core_open(L, &HOST);
  Loop *loop = lua_newuserdatauv(L, sizeof *loop, LOOP_FIND_POLLER);
  *loop = (Loop){
      .origin = system_clock(), .frame_ms = 16.7, .long_task_ms = 50, .poller_descriptor = -1};
  Task *lists[] = {&loop->ticks, &loop->completions, &loop->immediates, &loop->frames,
                   &loop->batch};
  for (size_t i = 0; i < sizeof lists / sizeof(Task *); i++) list_init(lists[i]);
  rt->loop = loop;
  lua_newtable(L);
  move_to_scratch(L, rt, SCRATCH_TASKS);
  lua_createtable(L, 0, 1);
  push_closure(L, rt, close_runtime, 0);
  lua_setfield(L, -2, "__gc");
  lua_setmetatable(L, -2);
  set_root(L, rt, ROOT_LOOP);
  return rt;
}
