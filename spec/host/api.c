/* The C API, function by function. */
#include "cases.h"

#include <math.h>
#include <poll.h>
#include <pthread.h>
#include <time.h>

static void count(lua_State *L, void *counter) {
  (void)L;
  ++*(int *)counter;
}

static void fail(lua_State *L, void *data) {
  (void)data;
  luaL_error(L, "native failure");
}

static void note_argument(lua_State *L, void *data) {
  (void)data;
  lua_getglobal(L, "note");
  lua_pushvalue(L, 1);
  lua_call(L, 1, 0);
}

static void modules_need_no_files(lua_State *L) {
  RUN(L, "local clock <close> = require('microtask.testing').virtualClock()\n"
         "assert(await(timeout(9e6, function() await(sleep(8e6)) return 1 end)) == 1)\n"
         "assert(select(2, pcall(require, 'microtask.fs')):find 'microtask%-io')\n"
         "local p = group(function() error 'inside' end) pcall(await, p)\n"
         "assert(not p:traceback():find 'embedded', p:traceback())\n"
         "package.path = savedPath:gsub('[^;]*/lua/%?%.lua', '')\n"
         "local recording <close> = require('microtask.trace').start()\n"
         "assert(recording:html():find '<style>')");
  mt_open(L);
  RUN(L, "assert(require('microtask').defaultQueue == defaultQueue)");
}

static void queues_run_native_and_lua_jobs(lua_State *L) {
  int jobs = 0;
  int completions = 0;
  int ran = 0;
  lua_Integer drained = 0;
  mt_queue_new(L, MT_EXPLICIT);
  CHECK(mt_queue_policy(L, -1) == MT_EXPLICIT);
  mt_queue_on_completed(L, -1, count, &completions);
  for (int i = 0; i < 9; i++) mt_queue_enqueue_native(L, -2, count, &jobs);
  luaL_loadstring(L, "note 'lua'");
  mt_queue_enqueue(L, -3);
  CHECK(mt_queue_stats(L, 1).size == 10 && mt_queue_stats(L, 1).capacity == 16);
  CHECK(mt_step(L, MT_NO_BUDGET, NULL) == MT_OK && jobs == 0);
  CHECK(mt_queue_run_one(L, 1, &ran) == MT_OK && ran && jobs == 1);
  CHECK(mt_queue_checkpoint(L, -2, &drained) == MT_OK && drained == 9 && completions == 1);
  RUN(L, "assert(log[1] == 'lua')");
  lua_call(L, 0, 0);
  mt_queue_enqueue_native(L, 1, count, &jobs);
  mt_queue_terminate(L, 1);
  CHECK(mt_queue_checkpoint(L, 1, NULL) == MT_OK && jobs == 9 && completions == 1);
  CHECK(lua_gettop(L) == 1);
}

static void a_native_job_may_raise(lua_State *L) {
  int jobs = 0;
  mt_push(L, "defaultQueue");
  mt_queue_enqueue_native(L, 1, fail, NULL);
  mt_queue_enqueue_native(L, 1, count, &jobs);
  CHECK(mt_queue_checkpoint(L, 1, NULL) == MT_ERROR && has_text(L, -1, "native failure"));
  CHECK(lua_gettop(L) == 3 && jobs == 0);
  CHECK(mt_run(L) == MT_OK && jobs == 1);
}

static void guards_hold_back_checkpoints(lua_State *L) {
  int jobs = 0;
  mt_queue_new(L, MT_AUTO);
  CHECK(mt_queue_policy(L, 1) == MT_AUTO);
  mt_queue_set_policy(L, -1, MT_SCOPED);
  CHECK(mt_queue_policy(L, 1) == MT_SCOPED);
  mt_queue_scope(L, 1, true);
  mt_queue_scope(L, 1, true);
  mt_queue_enqueue_native(L, 1, count, &jobs);
  CHECK(mt_guard_close(L, -1) == MT_OK && jobs == 0);
  CHECK(mt_guard_close(L, -2) == MT_OK && jobs == 1);
  mt_queue_enqueue_native(L, 1, count, &jobs);
  mt_queue_scope(L, 1, false);
  CHECK(mt_guard_close(L, -1) == MT_OK && jobs == 1);
  mt_queue_suppress(L, 1);
  CHECK(mt_queue_checkpoint(L, 1, NULL) == MT_OK && jobs == 1);
  CHECK(mt_guard_close(L, -1) == MT_OK && mt_queue_checkpoint(L, 1, NULL) == MT_OK && jobs == 2);
}

static int current_realm(lua_State *L) {
  mt_push_current_realm(L);
  return 1;
}

static void realms_keep_their_globals_and_jobs(lua_State *L) {
  mt_queue_new(L, MT_EXPLICIT);
  mt_realm_new(L, "plugin", -1, 0);
  CHECK(eval(L, -1, "queueMicrotask(function() x = 2 end) x = 1 return 'a', 'b'", 3) == MT_OK);
  CHECK(lua_gettop(L) == 5 && has_text(L, 4, "b") && lua_isnil(L, 5));
  mt_realm_push_env(L, 2);
  CHECK(lua_getfield(L, 6, "x") && lua_tointeger(L, -1) == 1 && !lua_getglobal(L, "x"));
  mt_realm_push_queue(L, 2);
  CHECK(lua_rawequal(L, -1, 1) && mt_queue_checkpoint(L, -1, NULL) == MT_OK);
  CHECK(lua_getfield(L, 6, "x") && lua_tointeger(L, -1) == 2);
  lua_settop(L, 2);
  CHECK(mt_realm_load(L, 2, "return x + ...", 14, "add") == MT_OK);
  lua_pushinteger(L, 5);
  CHECK(mt_realm_call(L, -3, 1, LUA_MULTRET) == MT_OK && lua_tointeger(L, 3) == 7);
  lua_pushcfunction(L, current_realm);
  mt_realm_bind(L, 2);
  CHECK(mt_spawn(L, 0) == MT_OK);
  lua_setglobal(L, "p");
  RUN(L, "assert(select(2, p:status()).name == 'plugin')");
  mt_push(L, "defaultQueue");
  mt_realm_set_queue(L, 2, -1);
  CHECK(eval(L, 2, "queueMicrotask(function() x = 3 end)", 0) == MT_OK);
  CHECK(eval(L, 2, "return x", 1) == MT_OK && lua_tointeger(L, -1) == 3);
  CHECK(mt_realm_close(L, 2) == MT_OK);
  CHECK(eval(L, 2, "return", 0) == MT_ERROR && has_text(L, -1, "closed"));
}

static void a_failure_is_a_reason_and_its_traceback(lua_State *L) {
  mt_realm_new(L, "plugin", 0, 20);
  CHECK(eval(L, 1, "local function inner() error {} end\ninner()", 1) == MT_ERROR);
  CHECK(lua_gettop(L) == 3 && lua_istable(L, 2) && has_text(L, 3, "[plugin] test.lua:2"));
  CHECK(mt_realm_load(L, 1, "x =", 3, "bad") == MT_ERROR && has_text(L, -2, "bad:1:"));
  CHECK(eval(L, 1, "while true do end", 0) == MT_ERROR && has_text(L, -1, "time limit"));
  CHECK(mt_realm_close(L, 3) == MT_ERROR && has_text(L, -1, "has no method 'close'"));
}

static int misuse(lua_State *L) {
  switch (lua_tointeger(L, 1)) {
  case 0: mt_queue_new(L, (mt_policy)7); break;
  case 1: mt_queue_stats(L, 1); break;
  case 2: mt_promise_state(L, 1); break;
  case 3: mt_push(L, "missing"); break;
  case 4: mt_realm_push_env(L, 1); break;
  default: mt_registry_new(L, NULL, NULL);
  }
  return 0;
}

static void misuse_raises(lua_State *L) {
  const char *messages[] = {"not a policy", "Queue expected", "Promise expected",
                            "no field",     "Realm expected", "NULL"};
  for (int i = 0; i < 6; i++) {
    lua_pushcfunction(L, misuse);
    lua_pushinteger(L, i);
    CHECK(lua_pcall(L, 1, 0, 0) == LUA_ERRRUN && has_text(L, -1, messages[i]));
  }
  lua_State *bare = luaL_newstate();
  CHECK(mt_run(bare) == MT_ERROR && has_text(bare, -1, "call mt_open first"));
  lua_close(bare);
}

static mt_ticket last_ticket;

static int start_load(lua_State *L) {
  last_ticket = mt_promise_new(L, lua_toboolean(L, 1) ? note_argument : NULL, NULL);
  return 1;
}

static void the_host_settles_a_promise_frames_later(lua_State *L) {
  double wait_ms = 0;
  lua_register(L, "startLoad", start_load);
  RUN(L, "spawn(function() note(select(2, await(startLoad()))) note(select(2, pcall(await, "
         "startLoad()))) end)");
  for (int frame = 0; frame < 3; frame++) {
    CHECK(mt_step(L, 1, &wait_ms) == MT_OK && wait_ms == HUGE_VAL);
    lua_gc(L, LUA_GCCOLLECT);
  }
  mt_ticket first = last_ticket;
  lua_pushnil(L);
  lua_pushliteral(L, "second value");
  CHECK(mt_resolve(L, first, 2) && mt_step(L, MT_NO_BUDGET, NULL) == MT_OK);
  lua_pushliteral(L, "late");
  CHECK(!mt_reject(L, first));
  lua_pushliteral(L, "no such file");
  CHECK(mt_reject(L, last_ticket) && lua_gettop(L) == 0);
  CHECK(mt_step(L, MT_NO_BUDGET, &wait_ms) == MT_OK && wait_ms == MT_IDLE);
  RUN(L, "assert(table.concat(log, ',') == 'second value,no such file')");
}

static void a_long_job_after_the_host_resolves_is_reported(lua_State *L) {
  lua_register(L, "startLoad", start_load);
  RUN(L, "local m = require 'microtask' m.on('longTask', function(task) note(task.name or '') end) "
         "m.named('load', function() await(startLoad()) "
         "local stop = m.now() + 60 repeat until m.now() > stop end)");
  CHECK(mt_resolve(L, last_ticket, 0) && mt_step(L, 1, NULL) == MT_OK);
  RUN(L, "assert(log[#log] == 'load')");
}

static void cancellation_reaches_the_host(lua_State *L) {
  lua_register(L, "startLoad", start_load);
  RUN(L, "assert(not pcall(await, timeout(1, startLoad, true)) and log[1]:find 'TimeoutError')");
  CHECK(last_ticket != 0 && !mt_resolve(L, last_ticket, 0));
  RUN(L, "assert(not pcall(await, timeout(1, startLoad)) and #log == 1)");
  RUN(L, "local c = AbortController.new() c:abort 'early'\n"
         "assert(select(2, pcall(await, withSignal(c.signal, startLoad, true))) == 'early')");
  CHECK(last_ticket == 0);
}

static void hear(lua_State *L, mt_state state, void *heard) {
  if (state == MT_FULFILLED) CHECK(lua_gettop(L) == 2 && lua_tointeger(L, 1) == 42);
  if (state == MT_REJECTED) {
    CHECK(lua_gettop(L) == 2 && lua_isboolean(L, 1) && has_text(L, 2, "script:2"));
  }
  *(mt_state *)heard = state;
}

static void the_host_hears_an_async_result(lua_State *L) {
  RUN(L, "twice = async(function(n) await(sleep(1))\n"
         "return n and n * 2 or error(false), nil end)");
  mt_state heard[2] = {MT_PENDING, MT_PENDING};
  for (int i = 0; i < 2; i++) {
    lua_getglobal(L, "twice");
    if (i == 0) lua_pushinteger(L, 21);
    CHECK(mt_spawn(L, 1 - i) == MT_OK && mt_promise_state(L, -1) == MT_PENDING);
    mt_promise_listen(L, -1, hear, &heard[i]);
  }
  CHECK(mt_run(L) == MT_OK && heard[0] == MT_FULFILLED && heard[1] == MT_REJECTED);
  CHECK(mt_promise_state(L, 1) == MT_FULFILLED && mt_promise_state(L, 2) == MT_REJECTED);
}

static int keep_callback(lua_State *L) {
  lua_setfield(L, LUA_REGISTRYINDEX, "kept");
  return 0;
}

static void a_callback_outlives_its_coroutine(lua_State *L) {
  lua_register(L, "keep", keep_callback);
  RUN(L, "coroutine.wrap(function() local word = 'alive'\n"
         "keep(function() await(nextTurn()) note(word) end) coroutine.yield() end)()");
  lua_gc(L, LUA_GCCOLLECT);
  lua_getfield(L, LUA_REGISTRYINDEX, "kept");
  CHECK(mt_spawn(L, 0) == MT_OK && mt_run(L) == MT_OK);
  RUN(L, "assert(log[1] == 'alive')");
}

static int lines_heard;

static void hear_line(lua_State *L, lua_Debug *frame) {
  (void)L;
  lines_heard += frame->currentline == 1002;
}

static void a_hook_reaches_a_suspended_call(lua_State *L) {
  RUN(L, "local body = load(('\\n'):rep(1000) .. 'await(nextTurn())\\nreturn 1', '', 't', _ENV)\n"
         "spawn(body) spawn(require('microtask.coroutine').wrap(body))");
  mt_set_hook(L, hear_line, LUA_MASKLINE, 0);
  CHECK(mt_run(L) == MT_OK && lines_heard == 2);
  mt_set_hook(L, NULL, 0, 0);
  CHECK(lua_gethook(L) == NULL);
}

static void hooks_and_weak_references(lua_State *L) {
  int calls = 0;
  mt_promise_hooks(L, &(mt_hooks){.init = count, .after = count}, &calls);
  RUN(L, "Promise.resolve():andThen(function() end) run()");
  lua_call(L, 0, 0);
  RUN(L, "Promise.resolve()");
  CHECK(calls == 3);
  mt_registry_new(L, note_argument, NULL);
  for (int i = 0; i < 2; i++) {
    lua_newtable(L);
    lua_pushvalue(L, -1);
    lua_pushinteger(L, i);
    lua_pushvalue(L, i == 0 ? 1 : 2);
    mt_registry_register(L, 1);
    mt_weak_ref_new(L);
  }
  lua_pushvalue(L, 1);
  CHECK(mt_registry_unregister(L, 1) && mt_weak_ref_deref(L, -1) == LUA_TTABLE);
  lua_settop(L, 3);
  CHECK(mt_run(L) == MT_OK);
  RUN(L, "collectgarbage() collectgarbage() run() assert(table.concat(log) == '1')");
  CHECK(mt_weak_ref_deref(L, 3) == LUA_TNIL);
}

static void a_budget_pauses_a_drain(lua_State *L) {
  double wait_ms = 1;
  RUN(L, "local function again() if not done then queueMicrotask(again) end end again()\n"
         "setTimeout(print, 60000)");
  CHECK(mt_step(L, 1, &wait_ms) == MT_OK && wait_ms == 0);
  RUN(L, "done = true");
  CHECK(mt_step(L, MT_NO_BUDGET, &wait_ms) == MT_OK && wait_ms > 1000 && wait_ms <= 60000);
  RUN(L, "require('microtask.core').command.closeQuietly()");
}

static void descriptors_say_when_to_step(lua_State *L) {
  int descriptors[MT_MAX_DESCRIPTORS];
  int calls = 0;
  CHECK(mt_descriptors(L, descriptors) == 1);
  struct pollfd watched = {.fd = descriptors[0], .events = POLLIN};
  mt_remote *remote = mt_remote_acquire(L);
  CHECK(poll(&watched, 1, 0) == 0 && mt_post(remote, count, &calls) && poll(&watched, 1, 0) == 1);
  CHECK(mt_step(L, MT_NO_BUDGET, NULL) == MT_OK && calls == 1 && poll(&watched, 1, 0) == 0);
  CHECK(!mt_terminate(remote));
  mt_remote_release(remote);

  RUN(L,
      "package.path = savedPath\n"
      "require('microtask.process').run({'echo', 'hi'}):andThen(function(r) note(r.stdout) end)");
  CHECK(mt_descriptors(L, descriptors) == 2);
  watched.fd = descriptors[1];
  double wait_ms = 0;
  while (mt_step(L, MT_NO_BUDGET, &wait_ms) == MT_OK && wait_ms != MT_IDLE) {
    CHECK(poll(&watched, 1, (int)fmin(wait_ms, 30000)) != 0 || wait_ms < 30000);
  }
  RUN(L, "assert(log[1] == 'hi\\n')");
}

static void count_if_closed(lua_State *L, void *counter) {
  CHECK(L == NULL);
  ++*(int *)counter;
}

static void closing_runs_no_callback(lua_State *unused) {
  (void)unused;
  lua_State *L = open_state();
  int dropped = 0;
  lua_register(L, "startLoad", start_load);
  RUN(L, "package.path = savedPath local net = require 'microtask.net'\n"
         "local function ran() os.exit(3) end\n"
         "local begun, begin = Promise.withResolvers()\n"
         "local server = net.listen({port = 0}, function(s)\n"
         "begin() pcall(await, s:read()) ran() end)\n"
         "await(net.connect {port = server.port}):read():finally(ran) await(begun)\n"
         "spawn(function() local _ <close> = setmetatable({}, {__close = ran})\n"
         "await(startLoad()) end) setTimeout(ran, 0) queueMicrotask(ran)\n"
         "require('microtask.core').command.closeQuietly()");
  mt_remote *remote = mt_remote_acquire(L);
  mt_allow_termination(L);
  CHECK(mt_post(remote, count_if_closed, &dropped));
  lua_close(L);
  CHECK(dropped == 1 && !mt_post(remote, count_if_closed, &dropped) && !mt_terminate(remote));
  mt_remote_release(remote);
}

#define SPIN_MS 20

static clockid_t script_clock;

static double script_ms(void) {
  struct timespec used;
  CHECK(clock_gettime(script_clock, &used) == 0);
  return (double)used.tv_sec * 1e3 + (double)used.tv_nsec / 1e6;
}

/* A script that has used this much of the processor is in its loop, however busy the machine is. */
static void *terminate_once_spinning(void *remote) {
  double start = script_ms();
  while (script_ms() - start < SPIN_MS) poll(NULL, 0, 1);
  CHECK(mt_terminate(remote));
  return NULL;
}

static void *terminate_once_asleep(void *remote) {
  double before = 0;
  do {
    before = script_ms();
    poll(NULL, 0, 1);
  } while (script_ms() > before);
  CHECK(mt_terminate(remote));
  return NULL;
}

static const char *const RUNAWAYS[] = {
    "while true do end",
    "while true do pcall(function() while true do end end) end",
    "local function f() while true do end end while true do xpcall(f, f) end",
    "while true do pcall(coroutine.wrap(function() while true do end end)) end",
    "local function again() queueMicrotask(again) end again()",
    "local function again() nextTick(again) end again()",
    "local function again() nextTick(queueMicrotask, again) end again()",
    "spawn(function() while true do pcall(await, nil) end end)",
    "spawn(function() await(sleep(1)) while true do end end)",
    "local _ <close> = setmetatable({}, {__close = function() while true do end end})",
    "setImmediate(function() while true do end end)",
    "local function f(n) if n > 0 then spawn(f, n - 1) spawn(f, n - 1) end end f(60)",
    "xpcall(error, function() while true do end end)",
    NULL};

static int spin_through_host(lua_State *L) {
  mt_push(L, "mainRealm");
  CHECK(eval(L, -1, "while true do end", 0) == MT_TERMINATED);
  return 0;
}

static void termination_stops_any_script(lua_State *L) {
  mt_remote *remote = mt_remote_acquire(L);
  mt_allow_termination(L);
  CHECK(pthread_getcpuclockid(pthread_self(), &script_clock) == 0);
  mt_push(L, "mainRealm");
  for (const char *const *source = RUNAWAYS; *source != NULL; source++) {
    pthread_t thread;
    pthread_create(&thread, NULL, terminate_once_spinning, remote);
    mt_status status = eval(L, 1, *source, 0);
    if (status == MT_OK) status = mt_run(L);
    pthread_join(thread, NULL);
    check(status == MT_TERMINATED && has_text(L, 3, "terminated"), *source, __FILE__, __LINE__);
    check(has_text(L, 3, "test.lua:1"), lua_tostring(L, 3), *source, 0);
    lua_settop(L, 1);
    RUN(L, "local s = '' queueMicrotask(function() s = s .. 'j' end) "
           "nextTick(function() s = s .. 't' end) run() assert(s == 'tj')");
    RUN(L, "assert(run(function() await(sleep(1)) return 1 end) == 1)");
  }
  pthread_t thread;
  RUN(L, "timer = setTimeout(print, 1e9)");
  pthread_create(&thread, NULL, terminate_once_asleep, remote);
  CHECK(mt_run(L) == MT_TERMINATED);
  pthread_join(thread, NULL);
  RUN(L, "timer:cancel()");
  lua_register(L, "spin", spin_through_host);
  pthread_create(&thread, NULL, terminate_once_spinning, remote);
  CHECK(luaL_dostring(L, "while true do spin() end") && mt_recover(L));
  pthread_join(thread, NULL);
  CHECK(mt_terminate(remote));
  CHECK(luaL_dostring(L, "while true do end") && mt_recover(L) && !mt_recover(L));
  CHECK(mt_terminate(remote));
  luaL_loadstring(L, "while true do end");
  CHECK(mt_spawn(L, 0) == MT_TERMINATED && mt_run(L) == MT_OK);
  mt_remote_release(remote);
}

static int set_negative_rate(lua_State *L) {
  mt_clock_set_rate(L, 1, -1);
  return 0;
}

static void clocks_pause_and_advance(lua_State *L) {
  enum { CLOCK = 1, REALM };
  double wait_ms = 0;
  mt_clock_new(L, 0);
  mt_realm_new(L, "game", 0, 0);
  mt_realm_set_clock(L, REALM, CLOCK);
  CHECK(eval(L, REALM, "setTimeout(function() fired = true end, 4e6)", 0) == MT_OK);
  CHECK(mt_step(L, MT_NO_BUDGET, &wait_ms) == MT_OK && wait_ms == MT_IDLE);
  mt_clock_advance(L, CLOCK, 2e6);
  CHECK(mt_clock_now(L, CLOCK) == 2e6);
  mt_push(L, "now");
  CHECK(mt_clock_run(L, CLOCK, 0, 1) == MT_OK && lua_tonumber(L, -1) == 2e6);
  lua_pop(L, 1);

  mt_clock_set_rate(L, -2, 2);
  CHECK(mt_step(L, MT_NO_BUDGET, &wait_ms) == MT_OK && wait_ms > 9e5 && wait_ms <= 1e6);
  mt_clock_advance(L, -2, 2e6);
  CHECK(mt_step(L, MT_NO_BUDGET, &wait_ms) == MT_OK && wait_ms == MT_IDLE);
  CHECK(eval(L, REALM, "assert(fired)", 0) == MT_OK && lua_gettop(L) == REALM);

  lua_pushcfunction(L, set_negative_rate);
  lua_pushvalue(L, CLOCK);
  CHECK(mt_clock_run(L, CLOCK, 1, 0) == MT_ERROR && has_text(L, -1, "non-negative number"));
}

static const Case CASES[] = {
    CASE(modules_need_no_files),
    CASE(queues_run_native_and_lua_jobs),
    CASE(a_native_job_may_raise),
    CASE(guards_hold_back_checkpoints),
    CASE(realms_keep_their_globals_and_jobs),
    CASE(a_failure_is_a_reason_and_its_traceback),
    CASE(misuse_raises),
    CASE(the_host_settles_a_promise_frames_later),
    CASE(a_long_job_after_the_host_resolves_is_reported),
    CASE(cancellation_reaches_the_host),
    CASE(the_host_hears_an_async_result),
    CASE(a_callback_outlives_its_coroutine),
    CASE(a_hook_reaches_a_suspended_call),
    CASE(hooks_and_weak_references),
    CASE(a_budget_pauses_a_drain),
    CASE(clocks_pause_and_advance),
    CASE(descriptors_say_when_to_step),
    CASE(closing_runs_no_callback),
    CASE(termination_stops_any_script),
    {NULL, NULL},
};

int main(int argc, char **argv) {
  return run_cases(CASES, argc, argv);
}
