/*
 * A combinator is a node that collects the outcomes of a list. Each item gets a reaction of its
 * own, which takes one tick, as in V8. It either decides the result at once, as a rejection does
 * for `all`, or stores its outcome and counts down.
 *
 * A source that never settles, such as the news of a shutdown, must not keep an item for every
 * combinator that it has been in. So a decision withdraws the items that still wait. An undecided
 * combinator that nothing waits for any more cannot do that yet, since the program may come back to
 * its promise. It holds the promise by a weak link instead: a table with the promise as its weak
 * key, and as the value a withdrawer, whose finalizer withdraws the items.
 */
#include "combinators.h"

#include "../base/errors.h"
#include "../failure/failure.h"
#include "reaction.h"
#include "strays.h"

#define MAX_ITEMS ((1 << 28) - 1)

/* A source of combinators that are nested deeper than this is never taken to be abandoned. */
#define MAX_ABANDONED_DEPTH 8

typedef struct Combinator {
  Node node;
  Rule rule;
  bool has_nil;
  bool has_permits;  /* the receipt of each is in the results, at minus its position */
  bool is_abandoned; /* or was, and so its sources may have been set aside */
  lua_Integer count, remaining;
} Combinator;

/* The reaction that gives one item's outcome to the combinator. */
typedef struct Item {
  Node node;
  int position;
  bool is_chained;
  bool is_spared; /* it has left its source, until the program comes back to the combinator */
} Item;

/* The items that had to wait form a chain, so that an early decision can withdraw them. */
enum {
  COMBINATOR_PROMISE = SLOT(1, ONLY(KIND_COMBINATOR)), /* or the weak link to it */
  COMBINATOR_NEWEST_ITEM = SLOT(2, ONLY(KIND_COMBINATOR)),
  ITEM_SOURCE = SLOT(3, ONLY(KIND_ITEM)),
  ITEM_OLDER = SLOT(4, ONLY(KIND_ITEM))
};

static Combinator *combinator_at(lua_State *L, Index index) {
  return node_as(L, index, ONLY(KIND_COMBINATOR));
}

static Item *item_at(lua_State *L, Index index) {
  return node_as(L, index, ONLY(KIND_ITEM));
}

static const char *const RULE_NAMES[] = {"all", "allSettled", "any", "race"};

/* [-0, +0, m] The `n` of a packed list, or -1. */
static lua_Integer packed_length(lua_State *L, Index list) {
  lua_pushliteral(L, "n");
  lua_rawget(L, list);
  lua_Integer n = lua_isinteger(L, -1) ? lua_tointeger(L, -1) : -1;
  lua_pop(L, 1);
  return n < 0 ? -1 : n;
}

/* [-0, +1, m] */
static lua_Integer complain_of_key(lua_State *L, Runtime *rt, Index key) {
  const char *quote = lua_type(L, key) == LUA_TSTRING ? "'" : "";
  lua_pushfstring(L, "the list has a stray key %s%s%s", quote, push_description(L, rt, key), quote);
  lua_replace(L, key);
  lua_settop(L, key);
  return -1;
}

/* [-0, +1, m] */
static lua_Integer complain_of_hole(lua_State *L, Index list) {
  lua_Integer hole = 1;
  for (; lua_rawgeti(L, list, hole) != LUA_TNIL; hole++) lua_pop(L, 1);
  lua_pop(L, 1);
  lua_pushfstring(L, "the list has a hole at index %I (give it an n, as table.pack does)", hole);
  return -1;
}

static bool is_length_key(lua_State *L, Index key) {
  size_t size = 0;
  return lua_type(L, key) == LUA_TSTRING && *lua_tolstring(L, key, &size) == 'n' && size == 1;
}

lua_Integer list_length(lua_State *L, Runtime *rt, Index list) {
  if (!lua_istable(L, list)) {
    const char *type = test_promise(L, rt, list) ? "a promise" : luaL_typename(L, list);
    lua_pushfstring(L, "expected a list, got %s", type);
    return -1;
  }
  lua_Integer n = packed_length(L, list);
  lua_Integer count = 0;
  lua_Integer highest = 0;
  lua_pushnil(L);
  Index key = lua_gettop(L);
  while (lua_next(L, list)) {
    lua_pop(L, 1);
    lua_Integer position = lua_isinteger(L, key) ? lua_tointeger(L, key) : 0;
    if (position < 1 || (n >= 0 && position > n)) {
      if (n >= 0 && is_length_key(L, key)) continue;
      return complain_of_key(L, rt, key);
    }
    count++;
    if (position > highest) highest = position;
  }
  if (n < 0 && highest != count) return complain_of_hole(L, list);
  if (n < 0) n = count;
  if (n <= MAX_ITEMS) return n;
  lua_pushfstring(L, "the list has more than %d items", MAX_ITEMS);
  return -1;
}

/* [-0, +0, m] */
static void mark_length(lua_State *L, Index list, const Combinator *state) {
  if (!state->has_nil) return;
  lua_pushinteger(L, state->count);
  lua_setfield(L, list, "n");
}

/* [-1, +1, m] Replaces the failures that `any` has collected with one for them all. */
static void aggregate(lua_State *L, Runtime *rt, Combinator *state) {
  Index errors = lua_gettop(L);
  push_error(L, rt, "AggregateError", "all promises were rejected");
  lua_pushvalue(L, errors);
  lua_setfield(L, -2, "errors");
  if (state->count == 0)
    failure_here(L, rt);
  else
    failure_wrap(L);
  /* The first item's frames are the best lead there is. */
  lua_rawgeti(L, errors, 1);
  lua_setiuservalue(L, -2, FAILURE_CAUSE);
  for (lua_Integer i = 1; i <= state->count; i++) {
    lua_rawgeti(L, errors, i);
    if (replace_with_user_value(L, FAILURE_REASON) == LUA_TNIL) state->has_nil = true;
    lua_rawseti(L, errors, i);
  }
  mark_length(L, errors, state);
  lua_replace(L, errors);
}

void combinator_push_promise(lua_State *L, Index combinator) {
  if (slot_get(L, combinator, COMBINATOR_PROMISE) != LUA_TTABLE) return;
  lua_pushnil(L);
  lua_next(L, -2);
  lua_pop(L, 1);
  lua_replace(L, -2);
}

static bool is_collecting(const Node *promise) {
  return promise->role == ROLE_COLLECT && promise->outcome == OUTCOME_PENDING;
}

static bool is_abandoned(lua_State *L, Index promise, int depth);

/* [-0, +0, -] For the node on top of a list of reactions. */
static bool is_abandoned_item(lua_State *L, int depth) {
  Index item = lua_gettop(L);
  if (node_at(L, item)->kind != KIND_ITEM || depth == MAX_ABANDONED_DEPTH || !lua_checkstack(L, 6))
    return false;
  Combinator *state = combinator_at(L, slot_push(L, item, ITEM_COMBINATOR));
  combinator_push_promise(L, item + 1);
  bool result = is_collecting(node_at(L, -1)) && is_abandoned(L, item + 2, depth + 1);
  state->is_abandoned |= result;
  lua_settop(L, item);
  return result;
}

static bool is_abandoned(lua_State *L, Index promise, int depth) {
  const Node *node = node_at(L, promise);
  reactions_push_newest(L, promise);
  bool had_waiter = !lua_isnil(L, -1) || node->is_handled || node->is_given_up;
  while (!lua_isnil(L, -1) && is_abandoned_item(L, depth)) replace_with_slot(L, REACTION_NEXT);
  bool has_waiter = !lua_isnil(L, -1);
  lua_pop(L, 1);
  return had_waiter && !has_waiter;
}

bool promise_is_abandoned_slowly(lua_State *L, Index promise) {
  return is_abandoned(L, promise, 0);
}

/* [-0, +0, m] Whether a reaction does nothing that anybody waits for. */
static bool serves_nobody(lua_State *L, Runtime *rt, Index reaction, int depth) {
  if (node_at(L, reaction)->kind != KIND_ITEM) return reaction_is_futile(L, rt, reaction);
  if (depth == MAX_ABANDONED_DEPTH) return false;
  reserve_stack(L, 0);
  Index combinator = slot_push(L, reaction, ITEM_COMBINATOR);
  Index promise = combinator + 1;
  Index waiter = combinator + 2;
  combinator_push_promise(L, combinator);
  Node *node = node_at(L, promise);
  bool result = is_collecting(node);
  if (result) {
    reactions_push_newest(L, promise);
    while (!lua_isnil(L, waiter) && serves_nobody(L, rt, waiter, depth + 1))
      replace_with_slot(L, REACTION_NEXT);
    result = lua_isnil(L, waiter);
    combinator_at(L, combinator)->is_abandoned |= result;
    if (node->reactions == REACTIONS_NONE) reactions_mark_loose(node);
  }
  lua_settop(L, combinator - 1);
  return result;
}

bool combinator_spares_item(lua_State *L, Runtime *rt, Index item) {
  item_at(L, item)->is_spared = serves_nobody(L, rt, item, 0);
  return item_at(L, item)->is_spared;
}

/* [-0, +0, m] The permits that it has collected may go back while nothing waits for the list. */
static void mark_permits(lua_State *L, Index combinator, bool is_unwanted) {
  const Combinator *state = combinator_at(L, combinator);
  if (!state->has_permits) return;
  Index results = slot_push(L, combinator, COMBINATOR_RESULTS);
  for (lua_Integer position = 1; position <= state->count; position++, lua_pop(L, 1)) {
    if (lua_rawgeti(L, results, -position) != LUA_TNIL)
      values_mark_unwanted(L, results + 1, is_unwanted);
  }
  lua_pop(L, 1);
}

void combinator_loosen(lua_State *L, Runtime *rt, Index promise) {
  Node *node = node_at(L, promise);
  if (!is_collecting(node) || node->reactions != REACTIONS_NONE) return;
  Index link = lua_gettop(L) + 1;
  reserve_stack(L, 0);
  lua_createtable(L, 0, 1);
  push_metatable(L, rt, TYPE_WEAK_LINK);
  lua_setmetatable(L, link);
  lua_pushvalue(L, promise);
  push_object(L, rt, TYPE_WITHDRAWER, 0, 1);
  /* A finalizer may have settled it, or begun to wait for it, in the meantime. */
  if (is_collecting(node) && node->reactions == REACTIONS_NONE) {
    set_user_value(L, link + 2, 1, promise);
    lua_rawset(L, link);
    slot_store(L, slot_push(L, promise, JOB_INPUT), COMBINATOR_PROMISE, link);
    reactions_mark_loose(node);
    mark_permits(L, lua_gettop(L), true);
    combinator_at(L, lua_gettop(L))->is_abandoned =
        edit_promise_state(rt)->has_loosened_combinators = true;
  }
  lua_settop(L, link - 1);
}

/* [-0, +0, -] Has the combinator, if there is one, hold its promise strongly again. */
static void tighten(lua_State *L, Index promise) {
  if (node_at(L, promise)->role != ROLE_COLLECT) return;
  Index combinator = slot_push(L, promise, JOB_INPUT);
  if (slot_get(L, combinator, COMBINATOR_PROMISE) == LUA_TTABLE) {
    lua_pushvalue(L, promise);
    lua_rawget(L, -2);
    clear_user_value(L, lua_gettop(L), 1);
    slot_store(L, combinator, COMBINATOR_PROMISE, promise);
  }
  lua_settop(L, combinator - 1);
}

void combinator_wake_sources(lua_State *L, Runtime *rt, Index promise) {
  luaL_checkstack(L, LUA_MINSTACK / 2, NULL);
  Index combinator = slot_push(L, promise, JOB_INPUT);
  Index item = combinator + 1;
  Combinator *state = combinator_at(L, combinator);
  if (state->is_abandoned) {
    mark_permits(L, combinator, false);
    slot_get(L, combinator, COMBINATOR_NEWEST_ITEM);
    for (; !lua_isnil(L, item); lua_settop(L, item), replace_with_slot(L, ITEM_OLDER)) {
      const Node *source = node_at(L, slot_push(L, item, ITEM_SOURCE));
      if (item_at(L, item)->is_spared) {
        reaction_attach(L, rt, item + 1, item);
        item_at(L, item)->is_spared = false;
      } else if (source != NULL && (source->role == ROLE_ASIDE || source->role == ROLE_COLLECT)) {
        promise_state(rt)->upcalls.promise_wanted(L, rt, item + 1);
      }
    }
    state->is_abandoned = false;
  }
  lua_settop(L, combinator - 1);
}

void combinator_resume(lua_State *L, Runtime *rt, Index promise) {
  if (node_at(L, promise)->role != ROLE_COLLECT) return;
  tighten(L, promise);
  combinator_wake_sources(L, rt, promise);
}

/* [-0, +1, -] Pushes the promise of a combinator that is about to settle or resolve it. */
static Index push_promise_to_decide(lua_State *L, Index combinator) {
  combinator_push_promise(L, combinator);
  Index promise = lua_gettop(L);
  Node *node = node_at(L, promise);
  if (node->role != ROLE_COLLECT) return promise;
  tighten(L, promise);
  node->role = ROLE_NONE;
  slot_clear(L, promise, JOB_INPUT);
  return promise;
}

/* [-0, +0, m] Keeps the receipt on top unspent, since the list may never be delivered. */
static void keep_permit(lua_State *L, Combinator *state, Index results, int position) {
  values_mark_unwanted(L, lua_gettop(L), state->is_abandoned);
  lua_pushvalue(L, -1);
  lua_rawseti(L, results, -position);
  state->has_permits = true;
}

/* [-0, +1, m] Pushes the receipt of the results, and moves those of the permits into it. */
static void push_receipt(lua_State *L, const Combinator *state, Index results) {
  reserve_stack(L, 0);
  lua_newtable(L);
  Index parts = lua_gettop(L);
  for (lua_Integer position = 1; position <= state->count; position++, lua_pop(L, 1)) {
    if (lua_rawgeti(L, results, -position) == LUA_TNIL) continue;
    values_add_part(L, parts, parts + 1);
    lua_pushnil(L);
    lua_rawseti(L, results, -position);
  }
  values_new_with_parts(L, results, parts);
  lua_replace(L, parts);
}

/* [-0, +0, m] */
static void conclude(lua_State *L, Runtime *rt, Index combinator, Combinator *state) {
  Index promise = push_promise_to_decide(L, combinator);
  Index results = slot_push(L, combinator, COMBINATOR_RESULTS);
  Outcome outcome = state->has_permits ? OUTCOME_VALUES : OUTCOME_ONE_VALUE;
  if (state->rule == RULE_ANY)
    aggregate(L, rt, state);
  else
    mark_length(L, results, state);
  if (UNLIKELY(state->has_permits)) push_receipt(L, state, results);
  promise_settle(L, rt, promise, state->rule == RULE_ANY ? OUTCOME_REJECTED : outcome);
  lua_settop(L, promise - 1);
}

void combinator_count_item(lua_State *L, Runtime *rt, Index combinator) {
  Combinator *state = combinator_at(L, combinator);
  if (--state->remaining == 0) conclude(L, rt, combinator, state);
}

/* [-1, +1, -] Replaces a fulfilled promise's result with its first value. */
static void keep_first_value(lua_State *L, Outcome outcome) {
  if (outcome != OUTCOME_VALUES) return;
  lua_rawgeti(L, -1, 1);
  lua_replace(L, -2);
}

/* [-1, +1, m] Replaces a value or a failure with an entry of `allSettled`. */
static void make_entry(lua_State *L, bool is_rejected) {
  if (is_rejected) replace_with_user_value(L, FAILURE_REASON);
  lua_createtable(L, 0, 2);
  lua_insert(L, -2);
  lua_setfield(L, -2, is_rejected ? "reason" : "value");
  lua_pushstring(L, is_rejected ? "rejected" : "fulfilled");
  lua_setfield(L, -2, "status");
}

static bool decides_at_once(Rule rule, bool is_rejected) {
  return rule == RULE_RACE || rule == (is_rejected ? RULE_ALL : RULE_ANY);
}

/*
 * [-0, +0, m] The sources count as handled, unless there is a `cancellation`: the failure for which
 * they are given up.
 */
static void withdraw_items(lua_State *L, Runtime *rt, Index combinator, Index cancellation) {
  Index item = lua_gettop(L) + 1;
  Index source = item + 1;
  slot_take(L, combinator, COMBINATOR_NEWEST_ITEM);
  for (; !lua_isnil(L, item); replace_with_slot(L, ITEM_OLDER)) {
    if (slot_get(L, item, ITEM_SOURCE) != LUA_TNIL && reactions_prepare_removal(L, source, item)) {
      reactions_remove(L, source, item);
      if (cancellation != 0)
        rejections_give_up(L, rt, source, cancellation);
      else
        node_at(L, source)->is_handled = true;
      combinator_loosen(L, rt, source);
    }
    lua_pop(L, 1);
  }
  lua_pop(L, 1);
}

/* A source's failure that would have been reported through the promise is reported by itself. */
static int finalize_withdrawer(lua_State *L) {
  enum { WITHDRAWER = 1, PROMISE, COMBINATOR, GIVEN_UP, CANCELLATION };
  Runtime *rt = upvalue_runtime(L);
  if (rt->closed || lua_getiuservalue(L, WITHDRAWER, 1) == LUA_TNIL) return 0;
  reserve_stack(L, 0);
  slot_get(L, PROMISE, JOB_INPUT);
  push_root(L, rt, ROOT_GIVEN_UP);
  lua_pushvalue(L, PROMISE);
  bool is_reported = lua_rawget(L, GIVEN_UP) != LUA_TNIL && !node_at(L, PROMISE)->is_handled &&
                     decides_at_once(combinator_at(L, COMBINATOR)->rule, true);
  tighten(L, PROMISE);
  withdraw_items(L, rt, COMBINATOR, is_reported ? CANCELLATION : 0);
  return 0;
}

void combinators_open(lua_State *L, Runtime *rt) {
  push_metatable(L, rt, TYPE_WEAK_LINK);
  lua_pushliteral(L, "k");
  lua_setfield(L, -2, "__mode");
  push_metatable(L, rt, TYPE_WITHDRAWER);
  push_closure(L, rt, finalize_withdrawer, 0);
  lua_setfield(L, -2, "__gc");
  lua_pop(L, 2);
}

/* [-1, +0, m] */
static void decide(lua_State *L, Runtime *rt, Index combinator, Outcome outcome) {
  Node *state = node_at(L, combinator);
  if (state->is_resolved) return;
  state->is_resolved = true;
  Index promise = lua_gettop(L);
  push_promise_to_decide(L, combinator);
  lua_insert(L, promise);
  if (outcome != OUTCOME_ONE_VALUE)
    promise_settle(L, rt, promise, outcome);
  else
    promise_resolve(L, rt, promise, 1);
  withdraw_items(L, rt, combinator, 0);
}

void combinator_run_item(lua_State *L, Runtime *rt, Index item) {
  const Node *node = node_at(L, item);
  bool is_rejected = node->input == OUTCOME_REJECTED;
  Index combinator = slot_push(L, item, ITEM_COMBINATOR);
  Combinator *state = combinator_at(L, combinator);
  if (item_at(L, item)->is_chained) slot_clear(L, item, ITEM_SOURCE);
  Index results = slot_push(L, combinator, COMBINATOR_RESULTS);
  slot_take(L, item, JOB_INPUT);
  bool is_permit = UNLIKELY(node->input == OUTCOME_VALUES) && values_hold_permit(L, results + 1);
  if (state->node.is_resolved) {
    if (is_permit) values_mark_unwanted(L, results + 1, true);
    return;
  }
  if (decides_at_once(state->rule, is_rejected)) {
    mark_permits(L, combinator, true);
    if (is_permit) values_mark_unwanted(L, results + 1, false);
    if (!is_permit) keep_first_value(L, node->input);
    decide(L, rt, combinator, is_rejected || is_permit ? node->input : OUTCOME_ONE_VALUE);
    return;
  }
  if (is_permit) keep_permit(L, state, results, item_at(L, item)->position);
  keep_first_value(L, node->input);
  if (state->rule == RULE_ALL_SETTLED) make_entry(L, is_rejected);
  if (lua_isnil(L, -1)) state->has_nil = true;
  lua_rawseti(L, results, item_at(L, item)->position);
  combinator_count_item(L, rt, combinator);
}

/* [-0, +?, -] Pushes the value of the item on top, if it is one and not nil. */
HOT bool push_ready_value(lua_State *L, const Runtime *rt, int type) {
  if (!may_be_thenable(type)) return type != LUA_TNIL;
  const Node *item = peek_type(L, rt, -1, TYPE_PROMISE);
  return item != NULL && item->outcome == OUTCOME_ONE_VALUE &&
         slot_get(L, -2, PROMISE_RESULT) != LUA_TNIL;
}

/*
 * [-0, +0, m] Leading items of `all` that are fulfilled already need no node. Their values are
 * stored now, their jobs are empty, and the combinator is the last one's job. Returns their count.
 */
static lua_Integer take_fulfilled(lua_State *L, Runtime *rt, Index combinator, Index list) {
  enum { ITEMS_PER_CLEARING = 8 };
  Combinator *state = combinator_at(L, combinator);
  Index results = combinator + 1;
  lua_Integer taken = 0;
  while (taken < state->count && push_ready_value(L, rt, lua_rawgeti(L, list, taken + 1))) {
    lua_rawseti(L, results, ++taken);
    if (taken % ITEMS_PER_CLEARING == 0) lua_settop(L, results);
  }
  lua_settop(L, results);
  if (taken == 0) return 0;
  state->remaining -= taken - 1;
  queue_add_empty_jobs(L, rt, (uint32_t)taken - 1);
  job_enqueue(L, rt, combinator);
  return taken;
}

/* [-1, +2, m] For the value on top. */
static void watch_item(lua_State *L, Runtime *rt, Index combinator, lua_Integer position) {
  const Node *node = promise_from(L, rt, 1);
  Index source = lua_gettop(L);
  /* A message that is already there must beat the items that come later in a race. */
  if (UNLIKELY(node->role == ROLE_ASIDE))
    promise_state(rt)->upcalls.operation_wanted(L, rt, source);
  bool is_chained = node->outcome == OUTCOME_PENDING;
  Index item = source + 1;
  job_new(L, rt, KIND_ITEM, sizeof(Item), is_chained ? ITEM_OLDER : JOB_INPUT);
  item_at(L, item)->position = (int)position;
  item_at(L, item)->is_chained = is_chained;
  slot_store(L, item, ITEM_COMBINATOR, combinator);
  reaction_attach(L, rt, source, item);
  if (!is_chained) return;
  slot_store(L, item, ITEM_SOURCE, source);
  slot_get(L, combinator, COMBINATOR_NEWEST_ITEM);
  slot_set(L, item, ITEM_OLDER);
  slot_store(L, combinator, COMBINATOR_NEWEST_ITEM, item);
}

void combinator_start(lua_State *L, Runtime *rt, Rule rule, Index list) {
  promise_new(L, rt);
  Index promise = lua_gettop(L);
  Index combinator = promise + 1;
  Index results = promise + 2;
  lua_Integer count = list_length(L, rt, list);
  if (count < 0) {
    push_error(L, rt, "TypeError", "Promise.%s: %s", RULE_NAMES[rule], lua_tostring(L, -1));
    promise_reject(L, rt, promise);
    lua_settop(L, promise);
    return;
  }
  job_new(L, rt, KIND_COMBINATOR, sizeof(Combinator), COMBINATOR_RESULTS);
  if (UNLIKELY(rt->features & FEATURE_OBSERVED))
    observe_wait(L, rt, promise, RULE_NAMES[rule], list);
  Combinator *state = combinator_at(L, combinator);
  state->rule = rule;
  state->count = state->remaining = count;
  lua_createtable(L, rule == RULE_RACE ? 0 : (int)count, 0);
  slot_store(L, combinator, COMBINATOR_PROMISE, promise);
  slot_store(L, combinator, COMBINATOR_RESULTS, results);
  lua_Integer taken = rule == RULE_ALL && !state->node.needs_routing && default_queue_is_open(rt)
                          ? take_fulfilled(L, rt, combinator, list)
                          : 0;
  for (lua_Integer position = taken + 1; position <= count; position++) {
    lua_rawgeti(L, list, position);
    watch_item(L, rt, combinator, position);
    lua_settop(L, results);
  }
  if (taken < count) {
    node_at(L, promise)->role = ROLE_COLLECT;
    slot_store(L, promise, JOB_INPUT, combinator);
  }
  if (count == 0 && rule != RULE_RACE) conclude(L, rt, combinator, state);
  lua_settop(L, promise);
}
