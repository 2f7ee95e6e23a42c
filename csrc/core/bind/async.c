#include <limits.h>
#include <string.h>

#include "../async/await.h"
#include "../async/generator.h"
#include "../async/plain_resume.h"
#include "../async/resumption.h"
#include "../async/start.h"
#include "../base/errors.h"
#include "../context/locals.h"
#include "../context/ownership.h"
#include "../debug/shared_hook.h"
#include "../debug/traceback.h"
#include "../loop/drive.h"
#include "bind.h"

static int lib_async(lua_State *L) {
  check_callable(L, ARGUMENT("async", 1));
  push_wrapper(L, upvalue_runtime(L), call_async_function, 1);
  return 1;
}

int lib_spawn(lua_State *L) {
  check_callable(L, ARGUMENT("spawn", 1));
  return call_start(L, upvalue_runtime(L));
}

static int lib_named(lua_State *L) {
  if (lua_type(L, 1) != LUA_TSTRING) refuse_argument(L, ARGUMENT("named", 1), "string");
  check_callable(L, ARGUMENT("named", 2));
  return call_start_named(L, upvalue_runtime(L));
}

/* Most further values are harmless, such as the rest of what `Promise.withResolvers` gives. */
COLD static void check_further_values(lua_State *L, const Runtime *rt) {
  if (lua_isfunction(L, 1)) {
    refuse_because(L, ARGUMENT("await", 1),
                   "await does not call a function: write await(f(x)), or await(spawn(f, x))");
  }
  for (Index value = 2; value <= lua_gettop(L); value++) {
    if (test_promise(L, rt, value) == NULL) continue;
    refuse_because(L, ARGUMENT("await", value),
                   "only the first argument is awaited: for several, await(Promise.all { a, b })");
  }
}

static int lib_await(lua_State *L) {
  Runtime *rt = upvalue_runtime(L);
  if (UNLIKELY(lua_gettop(L) > 1)) check_further_values(L, rt);
  Activation *active = running_call(L, rt);
  if (UNLIKELY(active == NULL)) active = suspendable_call(L, rt);
  return UNLIKELY(active == NULL) ? drive_await(L, rt) : await_arguments(L, rt, active);
}

static int lib_async_generator(lua_State *L) {
  check_callable(L, ARGUMENT("asyncGenerator", 1));
  push_wrapper(L, upvalue_runtime(L), call_generator_function, 1);
  return 1;
}

static int lib_yield(lua_State *L) {
  return generator_yield(L, upvalue_runtime(L));
}

static int request(lua_State *L, const char *method, RequestKind kind) {
  Runtime *rt = upvalue_runtime(L);
  check_self(L, rt, TYPE_GENERATOR, method);
  return generator_request(L, rt, kind);
}

static int lib_generator_next(lua_State *L) {
  return request(L, "next", REQUEST_NEXT);
}

static int lib_generator_throw(lua_State *L) {
  return request(L, "throw", REQUEST_THROW);
}

static int lib_generator_close(lua_State *L) {
  return request(L, "close", REQUEST_CLOSE);
}

/*
 * As `debug.traceback` does, it returns a message that is not text unchanged, since the program may
 * look at its fields. One of the runtime's own errors prints with the frames from then on.
 */
static int lib_traceback(lua_State *L) {
  Runtime *rt = upvalue_runtime(L);
  lua_settop(L, 1);
  bool is_error = is_runtime_error(L, rt, 1);
  if (!is_error && !lua_isnil(L, 1) && !lua_isstring(L, 1)) return 1;
  traceback_push_current(L, rt, lua_isnil(L, 1) ? 0 : 1);
  if (is_error) error_set_traceback(L, rt, 1);
  return 1;
}

/* The arguments are those of `debug.sethook`, less the thread. */
static int lib_set_hook(lua_State *L) {
  Runtime *rt = upvalue_runtime(L);
  if (lua_isnoneornil(L, 1)) {
    shared_hook_set(L, rt, NULL, 0, 0);
    return 0;
  }
  luaL_checktype(L, 1, LUA_TFUNCTION);
  const char *letters = luaL_checkstring(L, 2);
  luaL_argcheck(L, letters[strspn(letters, "crl")] == '\0', 2, "only c, r and l name events");
  lua_Integer count = lua_isnoneornil(L, 3) ? 0 : luaL_checkinteger(L, 3);
  luaL_argcheck(L, count >= 0 && count <= INT_MAX / 2, 3, "count out of range");
  int mask = LUA_MASKCOUNT;
  if (strchr(letters, 'c') != NULL) mask |= LUA_MASKCALL;
  if (strchr(letters, 'r') != NULL) mask |= LUA_MASKRET;
  if (strchr(letters, 'l') != NULL) mask |= LUA_MASKLINE;
  shared_hook_set_function(L, rt, 1, mask, (int)count);
  return 0;
}

static int lib_local_new(lua_State *L) {
  check_dot(L, "AsyncLocal.new");
  lua_settop(L, 1);
  push_object(L, upvalue_runtime(L), TYPE_LOCAL, 0, 1);
  set_user_value(L, 2, 1, 1);
  return 1;
}

static int lib_local_get(lua_State *L) {
  Runtime *rt = upvalue_runtime(L);
  check_self(L, rt, TYPE_LOCAL, "get");
  if (!context_push_local(L, rt, 1)) lua_getiuservalue(L, 1, 1);
  return 1;
}

static int lib_local_run(lua_State *L) {
  Runtime *rt = upvalue_runtime(L);
  check_self(L, rt, TYPE_LOCAL, "run");
  check_callable(L, METHOD_ARGUMENT("run", 3));
  reserve_stack(L, 0);
  context_push_restorer(L, rt, CONTEXT_LOCALS);
  context_set_local(L, rt, 1, 2);
  lua_replace(L, 2);
  return call_then_restore_locals(L, rt);
}

void bind_async(lua_State *L, Runtime *rt) {
  static const luaL_Reg functions[] = {{"async", lib_async},
                                       {"spawn", lib_spawn},
                                       {"await", lib_await},
                                       {"yield", lib_yield},
                                       {"traceback", lib_traceback},
                                       {"asyncGenerator", lib_async_generator},
                                       {"setHook", lib_set_hook},
                                       {"named", lib_named},
                                       {NULL, NULL}};
  static const luaL_Reg generator[] = {{"next", lib_generator_next},
                                       {"throw", lib_generator_throw},
                                       {"close", lib_generator_close},
                                       {NULL, NULL}};
  static const luaL_Reg local_statics[] = {{"new", lib_local_new}, {NULL, NULL}};
  static const luaL_Reg local[] = {{"get", lib_local_get}, {"run", lib_local_run}, {NULL, NULL}};
  static const luaL_Reg restorer[] = {{"__close", context_restore}, {NULL, NULL}};
  add_functions(L, rt, functions);
  add_namespace(L, rt, "AsyncLocal", local_statics);
  define_type(L, rt, TYPE_GENERATOR, "AsyncGenerator", generator, NULL);
  define_type(L, rt, TYPE_LOCAL, "AsyncLocal", local, NULL);
  define_type(L, rt, TYPE_RESTORER, "Restorer", NULL, restorer);
  define_type(L, rt, TYPE_NAME, "Name", NULL, NULL);
}
