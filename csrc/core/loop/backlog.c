#include "backlog.h"

#include "../context/context.h"
#include "../timer/task.h"

/* A userdata in LOOP_BACKLOGS, under the address of its realm, which is its user value. */
struct Backlog {
  Task tasks; /* the head of a list */
  const Realm *realm;
  Backlog *next;
  bool has_run; /* a task, in this turn */
};

static void line_append(BacklogLine *line, Backlog *backlog) {
  backlog->next = NULL;
  if (line->first == NULL)
    line->first = backlog;
  else
    line->last->next = backlog;
  line->last = backlog;
}

static void line_move(BacklogLine *from, BacklogLine *to) {
  if (from->first == NULL) return;
  if (to->first == NULL)
    to->first = from->first;
  else
    to->last->next = from->first;
  to->last = from->last;
  from->first = NULL;
}

/* Realms that have one maker share its time, so those that got none in the last turn go first. */
void backlogs_line_up(Runtime *rt) {
  Backlogs *backlogs = &edit_loop_state(rt)->backlogs;
  line_move(&backlogs->passed_over, &backlogs->due);
  line_move(&backlogs->served, &backlogs->due);
}

static bool line_has_tasks(const BacklogLine *line) {
  const Backlog *backlog = line->first;
  while (backlog != NULL && list_is_empty(&backlog->tasks)) backlog = backlog->next;
  return backlog != NULL;
}

bool backlogs_have_tasks(const Runtime *rt) {
  const Backlogs *backlogs = &loop_state(rt)->backlogs;
  return backlogs->count > 0 &&
         (line_has_tasks(&backlogs->due) || line_has_tasks(&backlogs->passed_over) ||
          line_has_tasks(&backlogs->served));
}

void backlogs_give_up(Runtime *rt, Task *list) {
  Task all;
  list_init(&all);
  backlogs_line_up(rt);
  for (Backlog *each = loop_state(rt)->backlogs.due.first; each != NULL; each = each->next)
    list_move(&each->tasks, &all);
  list_move(list, &all);
  list_move(&all, list);
}

/* A closed realm has only its drivers' completions left, which others may be waiting for. */
static bool must_wait(const Runtime *rt, const Realm *realm) {
  return !realm->is_closed && !timer_state(rt)->program_clock.is_virtual &&
         watchdog_has_spent_turn(rt, realm);
}

/* [-0, +0, -] For one that is empty, and in no line. */
static void drop_backlog(lua_State *L, Runtime *rt, const Backlog *backlog) {
  loop_push_value(L, rt, LOOP_BACKLOGS);
  lua_pushnil(L);
  lua_rawsetp(L, -2, backlog->realm);
  lua_pop(L, 1);
  edit_loop_state(rt)->backlogs.count--;
}

/* [-0, +0, -] Moves a task that was put off to the front of the batch, if one may run now. */
static bool recall_task(lua_State *L, Runtime *rt) {
  Backlogs *backlogs = &edit_loop_state(rt)->backlogs;
  for (Backlog *backlog; (backlog = backlogs->due.first) != NULL;) {
    bool is_empty = list_is_empty(&backlog->tasks);
    if (!is_empty && !must_wait(rt, backlog->realm)) {
      Task *task = backlog->tasks.next;
      list_remove(task);
      /* A list is a circle, so what is appended to its first task comes just before that. */
      list_append(loop_state(rt)->batch.next, task);
      backlog->has_run = true;
      return true;
    }
    backlogs->due.first = backlog->next;
    if (is_empty) {
      drop_backlog(L, rt, backlog);
    } else {
      line_append(backlog->has_run ? &backlogs->served : &backlogs->passed_over, backlog);
      backlog->has_run = false;
    }
  }
  return false;
}

/* [-0, +1, -] Pushes the realm that a task works for. Returns NULL if it has none. */
static const Realm *push_realm_served_by(lua_State *L, const Runtime *rt, const Task *task) {
  task_push(L, rt, task);
  if (replace_with_user_value(L, TASK_CONTEXT) != LUA_TUSERDATA) return NULL;
  replace_with_user_value(L, CONTEXT_REALM);
  return lua_touserdata(L, -1);
}

/* [-0, +0, -] */
static Backlog *find_backlog(lua_State *L, const Runtime *rt, const Realm *realm) {
  if (loop_state(rt)->backlogs.count == 0) return NULL;
  loop_push_value(L, rt, LOOP_BACKLOGS);
  lua_rawgetp(L, -1, realm);
  Backlog *backlog = lua_touserdata(L, -1);
  lua_pop(L, 2);
  return backlog;
}

/* [-0, +0, m] */
static void add_backlog(lua_State *L, Runtime *rt, Index realm) {
  Backlogs *backlogs = &edit_loop_state(rt)->backlogs;
  if (backlogs->count == 0) {
    lua_newtable(L);
    loop_set_value(L, rt, LOOP_BACKLOGS);
  }
  loop_push_value(L, rt, LOOP_BACKLOGS);
  Backlog *backlog = lua_newuserdatauv(L, sizeof *backlog, 1);
  *backlog = (Backlog){.realm = lua_touserdata(L, realm)};
  list_init(&backlog->tasks);
  set_user_value(L, lua_gettop(L), 1, realm);
  lua_rawsetp(L, -2, backlog->realm);
  lua_pop(L, 1);
  line_append(&backlogs->served, backlog);
  backlogs->count++;
}

/*
 * [-0, +0, m] Returns false if the batch's first task may run. Making a backlog may run a finalizer
 * that changes the batch, so the task is then left for the next call.
 */
static bool put_off_first(lua_State *L, Runtime *rt) {
  Task *task = loop_state(rt)->batch.next;
  const Realm *realm = push_realm_served_by(L, rt, task);
  bool waits = realm != NULL && must_wait(rt, realm);
  Backlog *backlog = waits ? find_backlog(L, rt, realm) : NULL;
  if (backlog != NULL) {
    list_remove(task);
    list_append(&backlog->tasks, task);
  } else if (waits) {
    add_backlog(L, rt, lua_gettop(L));
  }
  lua_pop(L, 1);
  return waits;
}

void backlogs_choose_with_care(lua_State *L, Runtime *rt) {
  if (recall_task(L, rt)) return;
  while (!list_is_empty(&loop_state(rt)->batch) && put_off_first(L, rt)) continue;
}
