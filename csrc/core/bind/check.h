/* Argument checks. Each error names the function, however it was called. All are [-0, +0, v]. */
#ifndef MICROTASK_CHECK_H
#define MICROTASK_CHECK_H

#include "../sync/object.h"

/* `position` is as the caller counts it: `index` for a function, and one less for a method. */
typedef struct Argument {
  const char *function;
  Index index;
  int position;
  const char *option; /* its name, if it is a field of a table of options */
} Argument;

#define ARGUMENT(function, index) ((Argument){function, index, index, NULL})
#define METHOD_ARGUMENT(function, index) ((Argument){function, index, (index)-1, NULL})
#define OPTION(function, index, name) ((Argument){function, index, 0, name})

INTERNAL int refuse_argument(lua_State *L, Argument argument, const char *expected);
INTERNAL int refuse_because(lua_State *L, Argument argument, const char *problem);
INTERNAL int refuse_colon(lua_State *L, const char *function);
INTERNAL void refuse_self(lua_State *L, const Runtime *rt, Type type, const char *method);
INTERNAL void *check_type(lua_State *L, const Runtime *rt, Argument argument, Type type);
INTERNAL const char *check_string(lua_State *L, Argument argument, size_t *size);
INTERNAL int check_choice(lua_State *L, Argument argument, const char *const choices[]);

/* [-?, +n, e] Makes an optional table the last argument, and pushes each of its named fields. */
INTERNAL void push_options(lua_State *L, Argument argument, const char *const names[]);

/* Raises if an extra argument is a plain table with fields, which the caller means as options. */
INTERNAL void check_no_options(lua_State *L, Argument argument);

/* Any number but NaN. */
INTERNAL double check_ms(lua_State *L, Argument argument);

/* A number that is zero or more. */
INTERNAL double check_duration(lua_State *L, Argument argument);

/* A whole number that is zero or more, or `math.huge`. */
INTERNAL double check_count(lua_State *L, Argument argument);

/* [-0, +0, m] Adds functions to the table on top, each with the runtime as its upvalue. */
INTERNAL void add_functions(lua_State *L, Runtime *rt, const luaL_Reg *functions);

/* [-0, +0, m] Adds a table of functions, which is their upvalue 2, to the table on top. */
INTERNAL void add_namespace(lua_State *L, Runtime *rt, const char *name, const luaL_Reg *functions);

/* [-0, +0, m] Fills a type's metatable. Either list may be NULL. */
INTERNAL void define_type(lua_State *L, Runtime *rt, Type type, const char *name,
                          const luaL_Reg *methods, const luaL_Reg *metamethods);

/* For a function of a namespace that takes any value, and so would take the namespace itself. */
HOT void check_dot(lua_State *L, const char *function) {
  if (UNLIKELY(lua_rawequal(L, 1, lua_upvalueindex(2)))) refuse_colon(L, function);
}

HOT void check_callable(lua_State *L, Argument argument) {
  if (UNLIKELY(lua_type(L, argument.index) != LUA_TFUNCTION) && !is_callable(L, argument.index)) {
    refuse_argument(L, argument, "function");
  }
}

HOT void *check_self(lua_State *L, const Runtime *rt, Type type, const char *method) {
  void *self = test_type(L, rt, 1, type);
  if (UNLIKELY(self == NULL)) refuse_self(L, rt, type, method);
  return self;
}

/* [-0, +1, v] The same for a type of `sync/object.h`. Pushes the state, and returns its index. */
HOT Index check_self_object(lua_State *L, const Runtime *rt, Type type, const char *method) {
  if (UNLIKELY(!object_push_state(L, rt, 1, type))) refuse_self(L, rt, type, method);
  return lua_gettop(L);
}

#endif
