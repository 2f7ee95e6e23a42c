#include "subclock.h"

#include "../base/ledger.h"
#include "../base/shared_tables.h"
#include "../context/clock_choice.h"
#include "task_map.h"

enum { SUBCLOCK_PARENT = 1, SUBCLOCK_TASKS, SUBCLOCK_HEAP };

/* Reading a clock, and setting a timer on it, visits each clock above it. */
#define MAX_CLOCK_DEPTH 100

/* Time stops here, and so a huge rate never makes it infinite. */
#define END_OF_TIME 1e308

static Clock *parent_of(const Clock *clock) {
  return clock->alarm.clock;
}

/* Time */

/* Brings its time up to date with that of its parent. */
static void follow_parent(Clock *clock, double parent_now) {
  Pace *pace = &clock->pace;
  if (parent_now == pace->parent_now) return;
  double now = pace->start + (parent_now - pace->parent_start) * pace->rate;
  pace->now = fmin(fmax(pace->now, now), END_OF_TIME);
  pace->parent_now = parent_now;
}

double subclock_now(Clock *clock) {
  if (parent_of(clock) == NULL) return clock_now(clock);
  if (clock->pace.rate > 0) follow_parent(clock, subclock_now(parent_of(clock)));
  return clock->pace.now;
}

static Pace pace_from(double now, double parent_now, double rate) {
  return (Pace){
      .rate = rate, .start = now, .now = now, .parent_start = parent_now, .parent_now = parent_now};
}

/* Has it go on from its present time and `ms` more, at a rate. */
static void change_pace(Clock *clock, double ms, double rate) {
  double parent_now = subclock_now(parent_of(clock));
  follow_parent(clock, parent_now);
  clock->pace = pace_from(fmin(clock->pace.now + ms, END_OF_TIME), parent_now, rate);
}

double subclock_frame_time(const Runtime *rt, Clock *clock) {
  if (clock->frame != timer_state(rt)->frame_count) clock->frame_time = subclock_now(clock);
  clock->frame = timer_state(rt)->frame_count;
  return clock->frame_time;
}

/* 70 / 0.7 is a little over 100, and so would not be due after 100 ms of virtual time. */
static double undo_rounding(double time) {
  return fabs(round(time) - time) <= time * 0x1p-48 ? round(time) : time;
}

double subclock_time_in_parent(const Clock *clock, double time) {
  const Pace *pace = &clock->pace;
  double due = undo_rounding(pace->parent_start + fmax(time - pace->start, 0) / pace->rate);
  return time <= pace->now ? fmin(due, pace->parent_now) : due;
}

bool subclock_is_paused(const Clock *clock) {
  while (parent_of(clock) != NULL && clock->pace.rate > 0) clock = parent_of(clock);
  return parent_of(clock) != NULL;
}

/* Memory. In this part, nil on the stack stands for the program's clock. */

void subclock_new(lua_State *L, Runtime *rt, double rate) {
  Index index = lua_gettop(L);
  Clock *parent = lua_touserdata(L, index);
  if (parent == NULL) parent = &edit_timer_state(rt)->program_clock;
  if (parent->depth >= MAX_CLOCK_DEPTH)
    luaL_error(L, "cannot make a clock inside %d others", MAX_CLOCK_DEPTH);
  if (!context_state(rt)->has_clocks) {
    push_weak_table(L, "k");
    /* A finalizer may have made the first clock in the meantime. */
    if (!context_state(rt)->has_clocks) set_root(L, rt, ROOT_SUBCLOCKS);
    contexts_expect_clocks(rt);
    lua_settop(L, index);
  }
  Clock *clock = push_object(L, rt, TYPE_CLOCK, sizeof *clock, SUBCLOCK_HEAP);
  lua_newtable(L);
  lua_setiuservalue(L, -2, SUBCLOCK_TASKS);
  clock->alarm = (Task){.clock = parent, .kind = TASK_ALARM};
  clock->depth = parent->depth + 1;
  clock->pace = pace_from(0, subclock_now(parent), rate);
  lua_insert(L, index);
  lua_setiuservalue(L, index, SUBCLOCK_PARENT);
  AccountId payer = ledger_suspend(rt);
  add_to_root_set(L, rt, ROOT_SUBCLOCKS, index);
  ledger_resume(rt, payer);
}

/* [-0, +1, -] Pushes the table of a clock's slot map. */
static SlotMap *push_map(lua_State *L, Runtime *rt, Index index) {
  Clock *clock = lua_touserdata(L, index);
  if (clock == NULL) {
    tasks_push_table(L, rt);
    return &edit_timer_state(rt)->tasks;
  }
  lua_getiuservalue(L, index, SUBCLOCK_TASKS);
  return &clock->tasks;
}

/* [-0, +0, m] Gives back the memory of timers that no longer wait. */
static void trim_subclock(lua_State *L, Index index, Clock *clock) {
  if (!task_map_is_sparse(&clock->tasks)) return;
  lua_createtable(L, clock->tasks.count, 0);
  lua_getiuservalue(L, index, SUBCLOCK_TASKS);
  task_map_compact(L, &clock->tasks);
  lua_setiuservalue(L, index, SUBCLOCK_TASKS);
  if (clock_push_new_heap(L, clock)) lua_setiuservalue(L, index, SUBCLOCK_HEAP);
}

/* [-0, +0, m] Grows the first heap that is full, from a subclock upwards. Says if one was. */
static bool grow_full_heap(lua_State *L, Runtime *rt, Index index) {
  Clock *clock = NULL;
  lua_pushvalue(L, index);
  while ((clock = lua_touserdata(L, -1)) != NULL && !clock_is_full(clock))
    replace_with_user_value(L, SUBCLOCK_PARENT);
  Clock *program_clock = &edit_timer_state(rt)->program_clock;
  bool was_full = clock != NULL || clock_is_full(program_clock);
  if (clock != NULL && clock_push_new_heap(L, clock)) lua_setiuservalue(L, -2, SUBCLOCK_HEAP);
  if (clock == NULL && was_full) clock_resize_heap(L, program_clock);
  lua_pop(L, 1);
  return was_full;
}

/* [-0, +0, m] Leaves a free place in a clock's slot map. Runs no finalizer. */
static void reserve_place(lua_State *L, Runtime *rt, Index index) {
  SlotMap *map = push_map(L, rt, index);
  if (map->first_free == 0) slot_map_remove(L, map, -1, slot_map_add(L, map, lua_gettop(L)));
  lua_pop(L, 1);
}

/*
 * [-1, +0, m] Makes room for a task in the subclock on top, and for an alarm in each above it.
 * Realms share a clock, so none of them pays for its tables.
 */
static void reserve_upwards(lua_State *L, Runtime *rt) {
  Index index = lua_gettop(L);
  reserve_stack(L, 0);
  AccountId payer = ledger_suspend(rt);
  trim_subclock(L, index, lua_touserdata(L, index));
  while (grow_full_heap(L, rt, index)) continue;
  for (; !lua_isnil(L, index); replace_with_user_value(L, SUBCLOCK_PARENT))
    reserve_place(L, rt, index);
  reserve_place(L, rt, index);
  ledger_resume(rt, payer);
  lua_pop(L, 1);
}

void subclock_reserve(lua_State *L, Runtime *rt, Index timer) {
  lua_getiuservalue(L, timer, TASK_CLOCK);
  reserve_upwards(L, rt);
}

/* Alarms */

/* [-0, +0, -] Has the parent of the subclock on top keep it alive, or let it go. */
static void set_held(lua_State *L, Runtime *rt, Clock *clock, bool is_held) {
  Index index = lua_gettop(L);
  SlotMap *map = push_map(L, rt, push_user_value(L, index, SUBCLOCK_PARENT));
  if (is_held)
    clock->alarm.place = slot_map_add(L, map, index);
  else
    slot_map_remove(L, map, -1, clock->alarm.place);
  parent_of(clock)->timer_count += is_held ? 1 : -1;
  lua_settop(L, index);
}

/* [-0, +0, -] The alarm takes the first timer's serial, so that ties go by creation as ever. */
static void update_alarm(lua_State *L, Runtime *rt, Clock *clock) {
  Task *alarm = &clock->alarm;
  const Task *first = clock->pace.rate > 0 ? heap_first(&clock->heap) : NULL;
  bool was_set = alarm->state == TASK_IN_HEAP;
  if (was_set) heap_remove(&parent_of(clock)->heap, alarm);
  alarm->state = TASK_IDLE;
  if (was_set != (first != NULL)) set_held(L, rt, clock, first != NULL);
  if (first == NULL) return;
  alarm->deadline = subclock_time_in_parent(clock, first->deadline);
  alarm->serial = first->serial;
  alarm->delay = first->delay;
  heap_insert(&parent_of(clock)->heap, alarm);
}

/* [-1, +0, -] For the subclock on top, and each above it. */
static void update_alarms(lua_State *L, Runtime *rt) {
  for (; !lua_isnil(L, -1); replace_with_user_value(L, SUBCLOCK_PARENT))
    update_alarm(L, rt, lua_touserdata(L, -1));
  lua_pop(L, 1);
}

void subclock_count_references(Runtime *rt, Clock *clock, lua_Integer change) {
  for (; parent_of(clock) != NULL; clock = parent_of(clock)) {
    clock->referenced += change;
    if (clock->pace.rate == 0) return;
  }
  edit_timer_state(rt)->referenced[TASK_TIMEOUT] += change;
  edit_timer_state(rt)->referenced_total += change;
}

void subclock_set_rate(lua_State *L, Runtime *rt, Index index, double rate) {
  Clock *clock = lua_touserdata(L, index);
  lua_pushvalue(L, index);
  reserve_upwards(L, rt);
  if ((rate > 0) != (clock->pace.rate > 0)) {
    subclock_count_references(rt, parent_of(clock),
                              rate > 0 ? clock->referenced : -clock->referenced);
  }
  change_pace(clock, 0, rate);
  lua_pushvalue(L, index);
  update_alarms(L, rt);
}

/* Timers */

void subclock_add(lua_State *L, Runtime *rt, Index index) {
  Task *timer = lua_touserdata(L, index);
  timer->place = slot_map_add(L, push_map(L, rt, push_user_value(L, index, TASK_CLOCK)), index);
  lua_pop(L, 1);
  heap_insert(&timer->clock->heap, timer);
  subclock_count_references(rt, timer->clock, timer->has_ref);
  update_alarms(L, rt);
}

void subclock_remove(lua_State *L, Runtime *rt, Index index) {
  Task *timer = lua_touserdata(L, index);
  slot_map_remove(L, push_map(L, rt, push_user_value(L, index, TASK_CLOCK)), -1, timer->place);
  lua_pop(L, 1);
  heap_remove(&timer->clock->heap, timer);
  timer->state = TASK_IDLE;
  subclock_count_references(rt, timer->clock, -(lua_Integer)timer->has_ref);
  update_alarms(L, rt);
}

void subclock_take(lua_State *L, Runtime *rt, Index index, Task *list) {
  Timers *timers = edit_timer_state(rt);
  Task *timer = lua_touserdata(L, index);
  int place = tasks_hold(L, rt, index);
  subclock_remove(L, rt, index);
  timer->place = place;
  count_reference(timers, timer, 1);
  list_append(list, timer);
}

void subclock_put_back(lua_State *L, Runtime *rt, Index index) {
  Timers *timers = edit_timer_state(rt);
  Task *timer = lua_touserdata(L, index);
  list_remove(timer);
  count_reference(timers, timer, -1);
  slot_map_remove(timers->task_stack, &timers->tasks, 1, timer->place);
  subclock_add(L, rt, index);
}

/*
 * Follows the parent, whose time has reached the alarm. If that is exactly so, as under virtual
 * time, the deadline of the first timer is a truer time than a product that has been rounded.
 */
static void answer_alarm(Clock *clock, double parent_now) {
  if (parent_now > clock->alarm.deadline) follow_parent(clock, parent_now);
  clock->pace.parent_now = parent_now;
}

/*
 * [-1, +0, m] Takes the first timer in or below the subclock on top, which is due. Each clock on
 * the way is made to show at least its deadline, so a timer is never early, however a rate has
 * rounded. The deadline becomes `due`, on the program's clock, from which the loop measures its
 * lag.
 */
static void take_first(lua_State *L, Runtime *rt, double due, Task *list) {
  Index index = lua_gettop(L);
  Task *first = NULL;
  do {
    Clock *clock = lua_touserdata(L, index);
    first = heap_first(&clock->heap);
    clock->pace.now = fmax(clock->pace.now, first->deadline);
    if (first->kind == TASK_ALARM) answer_alarm((Clock *)first, clock->pace.now);
    push_map(L, rt, index);
    lua_rawgeti(L, -1, first->place);
    lua_replace(L, index);
    lua_pop(L, 1);
  } while (first->kind == TASK_ALARM);
  subclock_take(L, rt, index, list);
  first->deadline = due;
  lua_pop(L, 1);
}

void subclocks_collect_due(lua_State *L, Runtime *rt, double now, Task *list) {
  Heap *heap = &edit_timer_state(rt)->program_clock.heap;
  reserve_stack(L, 0);
  for (Task *first; (first = heap_first(heap)) != NULL && first->deadline <= now;) {
    if (first->kind == TASK_ALARM) {
      answer_alarm((Clock *)first, now);
      task_push(L, rt, first);
      take_first(L, rt, first->deadline, list);
    } else {
      heap_remove(heap, first);
      list_append(list, first);
    }
  }
}

/*
 * Sixty steps of 1000 / 60 add up to a little less than 1000. So a timer counts as due if all that
 * it lacks is what a few thousand such sums can lose, and that is a trifle beside the step.
 */
static double reach_of_advance(double now, double ms) {
  return now + fmin(now * 0x1p-42, ms * 0x1p-20);
}

/* What was due before goes first, so that timers run in the order in which they became due. */
void subclock_advance(lua_State *L, Runtime *rt, Index index, double ms) {
  Clock *clock = lua_touserdata(L, index);
  Task *overdue = &edit_timer_state(rt)->overdue;
  double now = program_now(rt);
  subclocks_collect_due(L, rt, now, overdue);
  change_pace(clock, ms, clock->pace.rate);
  lua_pushvalue(L, index);
  update_alarms(L, rt);
  double reach = reach_of_advance(clock->pace.now, ms);
  while (clock_next_due(clock) <= reach) {
    lua_pushvalue(L, index);
    take_first(L, rt, now, overdue);
  }
}

/* All the subclocks */

void subclocks_list_timers(lua_State *L, const Runtime *rt, Index list) {
  if (!context_state(rt)->has_clocks) return;
  lua_Integer count = (lua_Integer)lua_rawlen(L, list);
  push_root(L, rt, ROOT_SUBCLOCKS);
  Index clock = lua_gettop(L) + 1;
  for (lua_pushnil(L); lua_next(L, clock - 1); lua_settop(L, clock)) {
    const SlotMap *map = &((const Clock *)lua_touserdata(L, clock))->tasks;
    Index tasks = push_user_value(L, clock, SUBCLOCK_TASKS);
    for (int place = 1; place <= map->used; place++, lua_settop(L, tasks)) {
      lua_rawgeti(L, tasks, place);
      const Task *task = lua_touserdata(L, -1);
      if (task != NULL && task->kind != TASK_ALARM) lua_rawseti(L, list, ++count);
    }
  }
  lua_pop(L, 1);
}

/* [-0, +0, -] */
static void for_each_subclock(lua_State *L, const Runtime *rt, void (*visit)(Clock *clock)) {
  if (!context_state(rt)->has_clocks) return;
  push_root(L, rt, ROOT_SUBCLOCKS);
  for (lua_pushnil(L); lua_next(L, -2); lua_pop(L, 1)) visit(lua_touserdata(L, -2));
  lua_pop(L, 1);
}

static void save_pace(Clock *clock) {
  subclock_now(clock);
  clock->saved_pace = clock->pace;
  clock->has_saved_pace = true;
}

void subclocks_save(lua_State *L, const Runtime *rt) {
  for_each_subclock(L, rt, save_pace);
}

static const Pace *pace_to_resume(const Clock *clock) {
  return clock->has_saved_pace ? &clock->saved_pace : &clock->pace;
}

static void rewind_pace(Clock *clock) {
  const Clock *parent = parent_of(clock);
  double parent_now = parent_of(parent) != NULL ? pace_to_resume(parent)->now : clock_now(parent);
  clock->pace = pace_from(pace_to_resume(clock)->now, parent_now, pace_to_resume(clock)->rate);
}

void subclocks_rewind(lua_State *L, const Runtime *rt) {
  for_each_subclock(L, rt, rewind_pace);
}
