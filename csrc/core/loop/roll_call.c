#include "roll_call.h"

#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "../debug/job_source.h"
#include "../debug/sampler.h"
#include "../debug/traceback.h"
#include "mailbox.h"

/* The caller's own loop stands still meanwhile. An answer that takes longer still comes. */
#define ROLL_CALL_MS 500
#define ROLL_CALL_LOOK_MS 2

#define MAX_AWAITS_IN_ANSWER 200

typedef enum Attendance { NOT_ASKED, ASKED, ANSWERING } Attendance;

/* `process_lock` guards them all. */
typedef struct Attendee Attendee;
struct Attendee {
  Attendee *next;
  const Runtime *rt; /* only to compare */
  Mailbox *mailbox;
  Ticker *ticker; /* NULL if the system has none */
  Attendance attendance;
  char if_silent[];
};

static Attendee *roll;

static Attendee **find_on_roll(const Runtime *rt) {
  Attendee **link = &roll;
  while (*link != NULL && (*link)->rt != rt) link = &(*link)->next;
  return link;
}

static void set_attendance(Attendee *attendee, Attendance attendance) {
  attendee->attendance = attendance;
  if (attendee->ticker != NULL)
    ticker_set_interval(attendee->ticker, attendance == ASKED ? SAMPLER_INTERVAL_MS : 0);
}

/* Says whether it was in the state `from`. */
static bool change_attendance(const Runtime *rt, Attendance from, Attendance to) {
  process_lock();
  Attendee *attendee = *find_on_roll(rt);
  bool is_changed = attendee != NULL && attendee->attendance == from;
  if (is_changed) set_attendance(attendee, to);
  process_unlock();
  return is_changed;
}

/* [-n, +0, -] The task and the hook may both come here, and only the first answers. */
static void answer_roll_call(lua_State *L, Runtime *rt, int n) {
  Index answer = lua_gettop(L) - n + 1;
  if (change_attendance(rt, ASKED, ANSWERING)) {
    loop_push_value(L, rt, LOOP_ROLL_CALL_ANSWER);
    lua_insert(L, answer);
    /* One write keeps it whole beside those of other threads. */
    if (lua_pcall(L, n, 1, 0) == LUA_OK && lua_type(L, answer) == LUA_TSTRING)
      (void)fwrite(lua_tostring(L, answer), 1, lua_rawlen(L, answer), stderr);
    change_attendance(rt, ANSWERING, NOT_ASKED);
  }
  lua_settop(L, answer - 1);
}

static void answer_in_task(lua_State *L, void *unused) {
  (void)unused;
  if (L != NULL) answer_roll_call(L, runtime_find(L), 0);
}

static void answer_in_hook(lua_State *L, Runtime *rt, const Sample *sample) {
  bool is_in_program = push_site_of_caller(L, rt, sample->level) != 0;
  if (is_in_program) traceback_push_sampled(L, rt, sample->level, MAX_AWAITS_IN_ANSWER);
  answer_roll_call(L, rt, is_in_program);
}

void roll_call_join(lua_State *L, Runtime *rt, const char *if_silent) {
  Mailbox *mailbox = mailbox_open(L, rt);
  loop_set_value(L, rt, LOOP_ROLL_CALL_ANSWER);
  roll_call_leave(rt);
  size_t size = strlen(if_silent) + 1;
  Attendee *attendee = malloc(sizeof *attendee + size);
  if (attendee == NULL) {
    luaL_error(L, "not enough memory");
    return;
  }
  Ticker *ticker = sampler_open(rt, SAMPLER_ROLL_CALL, answer_in_hook);
  *attendee = (Attendee){.rt = rt, .mailbox = mailbox, .ticker = ticker};
  memcpy(attendee->if_silent, if_silent, size);
  process_lock();
  *find_on_roll(rt) = attendee;
  process_unlock();
}

void roll_call_leave(const Runtime *rt) {
  process_lock();
  Attendee **link = find_on_roll(rt);
  Attendee *attendee = *link;
  if (attendee != NULL) *link = attendee->next;
  process_unlock();
  free(attendee);
}

static bool have_all_answered(void) {
  process_lock();
  const Attendee *each = roll;
  while (each != NULL && each->attendance == NOT_ASKED) each = each->next;
  process_unlock();
  return each == NULL;
}

void roll_call_take(const Runtime *rt) {
  static const int NO_DESCRIPTORS[WAIT_DESCRIPTORS] = {-1, -1, -1};
  process_lock();
  for (Attendee *each = roll; each != NULL; each = each->next) {
    if (each->rt == rt || each->attendance != NOT_ASKED) continue;
    set_attendance(each, ASKED);
    mailbox_post(each->mailbox, answer_in_task, NULL);
  }
  process_unlock();
  double deadline = system_clock() + ROLL_CALL_MS;
  while (!have_all_answered() && system_clock() < deadline)
    system_wait(ROLL_CALL_LOOK_MS, NO_DESCRIPTORS);
  process_lock();
  for (Attendee *each = roll; each != NULL; each = each->next) {
    if (each->attendance == ASKED) (void)fputs(each->if_silent, stderr);
  }
  process_unlock();
}
