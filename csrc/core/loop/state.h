/* The loop's state. It is all here, and not on the C stack, so that the loop can pause anywhere. */
#ifndef MICROTASK_LOOP_STATE_H
#define MICROTASK_LOOP_STATE_H

#include "../run/state.h"
#include "../timer/parking.h"

enum {
  ROOT_LOOP = RUN_ROOTS_END, /* has the user values below, and the finalizer that closes the loop */
  ROOT_TICKETS, /* ticket to the functions that end a promise which the host will settle */
  LOOP_ROOTS_END
};

typedef enum Phase { PHASE_NONE, PHASE_TIMERS, PHASE_IO, PHASE_IMMEDIATES, PHASE_FRAME } Phase;

enum {
  LOOP_PAUSED_QUEUE = 1,
  LOOP_INTERRUPT_LISTENER,
  LOOP_LIST_WAITS,     /* adds the drivers' waits to what `inspect` gives */
  LOOP_CANCEL_TICKETS, /* these two are called as the state closes, if the host has asked */
  LOOP_CLOSE_LISTENER,
  LOOP_WORK_LEFT, /* see `loop_note_work_left` */
  LOOP_WATCHER,   /* see `setWatcher` in `types/core.lua` */
  LOOP_BACKLOGS,  /* see `backlog.c` */
  LOOP_ROLL_CALL_ANSWER,
  LOOP_POLLER,
  LOOP_FIND_POLLER /* makes the poller, once luv is loaded */
};

/* See `steering.h`. */
typedef struct Steering {
  bool is_on;
  int tick_count;                /* in this phase */
  lua_Integer real_references;   /* as the run began */
  lua_Integer expecting_inboxes; /* as the steering began */
  Parked parked;
} Steering;

/* See `backlog.h`. */
typedef struct Backlog Backlog;
typedef struct BacklogLine {
  Backlog *first, *last;
} BacklogLine;

/* Each backlog is in one line: this turn has yet to look at it, or had no time for it, or had. */
typedef struct Backlogs {
  BacklogLine due, passed_over, served;
  int count;
} Backlogs;

/* What scripts, drivers and hosts tell the loop, through `loop_settings`. */
typedef struct LoopSettings {
  double time_limit;    /* on the real clock; 0 for none */
  double silence_ms;    /* how long open I/O must stay quiet before virtual time jumps */
  bool has_waits;       /* a driver's work is in progress */
  bool is_watched;      /* the host has taken the descriptors, and may be waiting on them */
  double host_wakes_at; /* by what `mt_step` has told it, on the loop's clock */
  bool is_quiet;        /* say nothing of work that is left when the state closes */
} LoopSettings;

typedef struct Loop {
  RunState below;
  Phase phase;
  Task batch;            /* the head of the list of what that phase has still to run */
  bool is_in_checkpoint; /* the drain is past its ticks: it was paused, or had a head start */
  bool has_paused_queue;
  uint64_t drain_id;

  bool is_timing;    /* a task has begun and its drain has not ended */
  double task_start; /* of the current task, or else when the loop last stopped */
  double entered_at; /* when the loop last went on with a drain, or began one with no task */
  double left_at;    /* when control went back to the host in the middle of a task; 0 if not */

  LoopSettings settings;
  Steering steering;
  Backlogs backlogs;

  struct mt_remote *mailbox; /* NULL until something needs it */
  int posts_scheduled;       /* of those in the mailbox, how many have a completion */
  lua_Integer ticket_count;  /* promises that the host has still to settle */

  SharedInt pending_signals[SIGNAL_COUNT]; /* set by the signal handler */
  SharedInt has_signal;                    /* one of them may be set */
  int interrupt_put_off;                   /* see `library_puts_off_stop` */
  const Scope *script_scope;               /* see `turn_is_needed` */

  double polled_at; /* on the real clock, and only while that has timers */
  double silent_ms; /* see `wait_virtually` */
  bool has_poller;
  bool is_polling;       /* luv's callbacks are running, and must not raise */
  int poller_descriptor; /* readable when I/O is ready; -1 without a poller */
  bool has_noted_work_left;
  lua_Integer turns;
  double max_lag_ms;
} Loop;

LAYER_STATE(Loop, loop_state, edit_loop_state)

/* [-0, +1, -] */
static inline int loop_push_value(lua_State *L, const Runtime *rt, int slot) {
  push_root(L, rt, ROOT_LOOP);
  return replace_with_user_value(L, slot);
}

/* [-1, +0, -] */
static inline void loop_set_value(lua_State *L, const Runtime *rt, int slot) {
  push_root(L, rt, ROOT_LOOP);
  lua_insert(L, -2);
  lua_setiuservalue(L, -2, slot);
  lua_pop(L, 1);
}

#endif
