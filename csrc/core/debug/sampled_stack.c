#include "sampled_stack.h"

#include <string.h>

#include "../base/library_code.h"
#include "../base/stack_walk.h"
#include "../context/name.h"
#include "callers.h"

/* Finding a frame takes time in proportion to its level, and a sample must be quick. */
#define MAX_SAMPLED_LEVELS (4 * MAX_SAMPLED_FRAMES)

static bool has_room_for_frame(SampledStack *stack) {
  if (stack->frame_count == MAX_SAMPLED_FRAMES) stack->is_cut = true;
  return !stack->is_cut;
}

/* A realm's chunk has a hidden part after a zero byte, which is where `text` then ends. */
static void add_lua_frame(SampledStack *stack, lua_State *thread, lua_Debug *frame) {
  if (!has_room_for_frame(stack)) return;
  if (stack->count == 0 && lua_getinfo(thread, "l", frame) && frame->currentline > 0)
    sampled_stack_add(stack, (Place){.kind = PLACE_LINE, .line = frame->currentline});
  const char *chunk = frame->source + 1;
  if (*frame->source != '@' && *frame->source != '=')
    chunk = memcpy(stack->short_sources[stack->frame_count], frame->short_src, LUA_IDSIZE);
  sampled_stack_add(stack, (Place){PLACE_FUNCTION, frame->linedefined, chunk, NULL});
  stack->frame_count++;
}

/* A name is worth having only if the user's code gave it, so this comes once the caller is known.
 */
static void name_callee(SampledStack *stack, lua_State *thread, lua_Debug *callee) {
  if (stack->is_cut || !lua_getinfo(thread, "n", callee) || callee->name == NULL) return;
  if (*callee->what != 'C') {
    stack->places[stack->count - 1].called = callee->name;
  } else if (has_room_for_frame(stack)) {
    sampled_stack_add(stack, (Place){.kind = PLACE_C_FUNCTION, .text = callee->name});
    stack->frame_count++;
  }
}

/* [-0, +0, -] */
static bool is_foreign_c_function(const Runtime *rt, lua_State *thread, lua_Debug *frame) {
  lua_getinfo(thread, "f", frame);
  bool is_ours = is_runtime_function(thread, rt, lua_gettop(thread));
  lua_pop(thread, 1);
  return !is_ours;
}

/* The rules are those of `failure/frames.c`. */
static void add_sampled_thread(lua_State *L, Runtime *rt, CallerWalk *walk, lua_State *thread,
                               int level, const char *heading) {
  (void)L, (void)heading;
  SampledStack *stack = walk->data;
  if (!lua_checkstack(thread, 2)) return;
  bool may_have_boundary = rt->depth > 0 && thread == rt->main_thread;
  bool callee_needs_name = false;
  lua_Debug frames[2];
  for (; !stack->is_cut && lua_getstack(thread, level, &frames[level % 2]); level++) {
    lua_Debug *frame = &frames[level % 2];
    lua_getinfo(thread, "S", frame);
    bool is_c = *frame->what == 'C';
    if (is_c && may_have_boundary && is_boundary(rt, thread, frame)) break;
    bool is_users = !is_c && !is_library_code(rt, frame);
    if (is_users && callee_needs_name) name_callee(stack, thread, &frames[(level + 1) % 2]);
    if (is_users) add_lua_frame(stack, thread, frame);
    callee_needs_name = is_users || (is_c && is_foreign_c_function(rt, thread, frame));
    if (--stack->levels_left == 0) stack->is_cut = true;
  }
  if (stack->is_cut) walk->limit = 0;
}

/* [-0, +?, m] Gives the names of the current context, the inner first. Either may be NULL. */
static void push_sampled_names(lua_State *L, Runtime *rt, const char *names[2]) {
  context_push(L, rt);
  names[0] = context_push_name(L, rt);
  label_push_outermost(L, rt, lua_gettop(L));
  names[1] = lua_isnil(L, -1) ? NULL : label_push_text(L, rt, lua_gettop(L));
}

/* [-0, +?, m] NULL for the main realm. Those with the default name are told apart by number. */
static const char *push_sampled_realm(lua_State *L, const Runtime *rt) {
  if (!current_context(rt)->is_in_realm) return NULL;
  context_push_part(L, rt, CONTEXT_REALM);
  replace_with_user_value(L, REALM_NAME);
  const char *name = lua_tostring(L, -1);
  if (strcmp(name, "realm") != 0) return name;
  return lua_pushfstring(L, "#%I", current_context(rt)->realm->id);
}

void sampled_stack_read(lua_State *L, Runtime *rt, SampledStack *stack, int level) {
  const char *names[2];
  push_sampled_names(L, rt, names);
  const char *realm = push_sampled_realm(L, rt);
  stack->count = stack->frame_count = 0;
  stack->levels_left = MAX_SAMPLED_LEVELS;
  stack->is_cut = false;
  CallerWalk walk = {add_sampled_thread, MAX_SAMPLED_LEVELS, stack};
  add_sampled_thread(L, rt, &walk, L, level, NULL);
  if (!stack->is_cut) callers_add_running(L, rt, &walk);
  if (stack->count == 0) sampled_stack_add(stack, (Place){.kind = PLACE_PROGRAM});
  if (stack->is_cut) sampled_stack_add(stack, (Place){.kind = PLACE_OUTER_FRAMES});
  for (int i = 0; i < 2 && names[i] != NULL; i++)
    sampled_stack_add(stack, (Place){.kind = PLACE_NAME, .text = names[i]});
  if (realm != NULL) sampled_stack_add(stack, (Place){.kind = PLACE_REALM, .text = realm});
}
