/* The loop's state. It is all here, and not on the C stack, so that the loop can pause anywhere. */
#ifndef MICROTASK_STATE_H
#define MICROTASK_STATE_H

#include "../base/runtime.h"
#include "../base/slot_map.h"

typedef enum TaskKind {
  TASK_TIMEOUT,
  TASK_INTERVAL,
  TASK_IMMEDIATE,
  TASK_FRAME,
  TASK_COMPLETION,
  TASK_TICK,
  TASK_KINDS
} TaskKind;

typedef enum TaskState { TASK_IDLE, TASK_IN_HEAP, TASK_IN_LIST, TASK_CANCELLED } TaskState;

/* A task has only as many of these user values as it needs. */
enum {
  TASK_ACTION = 1, /* a callback, or a promise to fulfil */
  TASK_SITE,       /* the function that made it */
  TASK_CONTEXT,
  TASK_ARGUMENTS
};

/* A callback that waits for its turn. It is also the handle that the user gets. */
typedef struct Task Task;
struct Task {
  Task *previous, *next;
  double deadline, delay;
  uint64_t serial;
  int place;      /* in the loop's slot map, which keeps it alive while it waits */
  int heap_index; /* for the first timer of a run */
  int line;       /* in TASK_SITE */
  uint8_t kind, state;
  bool has_ref : 1, has_context : 1, has_arguments : 1, has_realm : 1, is_promise : 1;
};

typedef struct HeapEntry {
  double deadline;
  Task *task;
} HeapEntry;

#define HEAP_TAILS 64

/* See `heap.c`. Invariant: `capacity` is at least the number of tasks that wait. */
typedef struct Heap {
  HeapEntry *entries;
  int size, capacity;
  Task *tails[HEAP_TAILS];
} Heap;

typedef enum Phase { PHASE_NONE, PHASE_TIMERS, PHASE_IO, PHASE_IMMEDIATES, PHASE_FRAME } Phase;

enum {
  LOOP_HEAP = 1, /* the memory of the heap's entries */
  LOOP_PAUSED_QUEUE,
  LOOP_SOURCE, /* the code to blame if the current task is long */
  LOOP_INTERRUPT_LISTENER,
  LOOP_POLLER,
  LOOP_FIND_POLLER /* makes the poller, once luv is loaded */
};

struct Loop {
  SlotMap tasks;
  Heap timers;
  Task ticks, completions, immediates, frames; /* heads of circular lists */
  Task batch;                                  /* what the current phase has still to run */
  lua_Integer referenced[TASK_KINDS];          /* waiting tasks that keep the loop alive */
  lua_Integer referenced_total;

  Phase phase;
  bool is_in_checkpoint; /* the drain was paused after its ticks */
  bool has_paused_queue;
  uint64_t drain_id;

  bool is_timing;    /* a task has begun and its drain has not ended */
  double task_start; /* of the current task, or else when the loop last stopped */
  double left_at;    /* when control went back to the host in the middle of a task; 0 if not */

  double origin; /* `now` is the real clock less this */
  bool is_virtual;
  double virtual_now;
  double time_limit; /* on the real clock; 0 for none */

  double frame_ms, frame_origin, frame_due, frame_time;
  double long_task_ms;

  struct mt_remote *mailbox; /* NULL until something needs it */
  int posts_scheduled;       /* of those in the mailbox, how many have a completion */
  lua_Integer ticket_count;  /* promises that the host has still to settle */
  SharedInt is_interrupted;  /* set by the signal handler */
  int interrupt_put_off;     /* see `library_puts_off_stop` */

  bool has_poller;
  int poller_descriptor; /* readable when I/O is ready; -1 without a poller */
  bool is_quiet;         /* say nothing of work that is left when the state closes */
  lua_Integer turns, long_tasks, dropped_frames;
  double max_lag_ms;
};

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

static inline void list_init(Task *list) {
  list->previous = list->next = list;
}

static inline bool list_is_empty(const Task *list) {
  return list->next == list;
}

static inline void list_append(Task *list, Task *task) {
  task->state = TASK_IN_LIST;
  task->previous = list->previous;
  task->next = list;
  list->previous->next = task;
  list->previous = task;
}

static inline void list_remove(Task *task) {
  task->previous->next = task->next;
  task->next->previous = task->previous;
}

/* `to` must be empty. */
static inline void list_move(Task *from, Task *to) {
  if (list_is_empty(from)) return;
  to->next = from->next;
  to->previous = from->previous;
  to->next->previous = to->previous->next = to;
  list_init(from);
}

/* Asks for a task's memory, and for what Lua keeps in front of it. Any address is harmless. */
static inline void task_prefetch(const Task *task) {
  enum { LINE = 64 };
  for (int offset = -LINE - 8; offset < LINE; offset += LINE) {
    PREFETCH((const void *)((uintptr_t)task + offset)); /* NOLINT(performance-no-int-to-ptr) */
  }
}

#endif
