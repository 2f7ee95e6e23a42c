/*
 * The state of this layer: the tasks that wait for their turn, and their clocks. The loop runs
 * them.
 */
#ifndef MICROTASK_TIMER_STATE_H
#define MICROTASK_TIMER_STATE_H

#include "../base/slot_map.h"
#include "../promise/state.h"

enum { ROOT_TASK_STACK = PROMISE_ROOTS_END, ROOT_SUBCLOCKS /* weak set */, TIMER_ROOTS_END };
enum { TYPE_TASK = PROMISE_TYPES_END, TYPE_CLOCK, TIMER_TYPES_END };

typedef enum TaskKind {
  TASK_TIMEOUT,
  TASK_INTERVAL,
  TASK_IMMEDIATE,
  TASK_FRAME,        /* those up to here are the program's, and the next two the library's */
  TASK_REAL_TIMEOUT, /* these are on the real clock, and in no realm or scope */
  TASK_REAL_INTERVAL,
  TASK_COMPLETION,
  TASK_TICK,
  TASK_ALARM, /* stands for the timers of a subclock, and never runs */
  TASK_KINDS
} TaskKind;

typedef enum TaskState { TASK_IDLE, TASK_IN_HEAP, TASK_IN_LIST, TASK_CANCELLED } TaskState;

/* A task has only as many of these user values as it needs. */
enum {
  TASK_ACTION = 1, /* a callback, or a promise to fulfil */
  TASK_SITE,       /* the function that made it; for a real timer, the user's "file:line" */
  TASK_CONTEXT,    /* without `has_context`, only that of the operation which it will settle */
  TASK_ARGUMENTS,
  TASK_CLOCK /* its subclock */
};

/* A callback that waits for its turn. It is also the handle that the user gets. */
typedef struct Task Task;
struct Task {
  Task *previous, *next;
  Clock *clock; /* NULL unless it is a timer */
  double deadline, delay;
  uint64_t serial;
  int place;      /* in a slot map, which keeps it alive while it waits */
  int heap_index; /* for the first timer of a run */
  int line;       /* in TASK_SITE */
  uint8_t kind, state;
  bool has_ref : 1, has_context : 1, has_arguments : 1, has_scope : 1, is_promise : 1;
  bool has_realm : 1; /* it ends with the realm of its context */
  bool is_own : 1;    /* the runtime's, whose one argument is not packed */
  bool has_subclock : 1;
};

typedef struct HeapEntry {
  double deadline;
  Task *task;
} HeapEntry;

#define HEAP_TAILS 64

/* See `heap.c`. */
typedef struct Heap {
  HeapEntry *entries;
  int size, capacity;
  Task *tails[HEAP_TAILS];
} Heap;

/* How a subclock's time follows from its parent's. */
typedef struct Pace {
  double rate;
  double start, parent_start; /* the two times when it took this rate, or was advanced */
  double now, parent_now;     /* and when it was last read */
} Pace;

/* See `clock.h`. */
struct Clock {
  Task alarm; /* a subclock's, whose `clock` is the parent. It is first, so either is the other */
  double origin; /* its time is the system's less this */
  bool is_virtual;
  double virtual_now;
  int timer_count; /* also those that have left the heap to be run; the heap has room for all */
  Heap heap;

  /* The rest is for a subclock: see `subclock.h`. */
  Pace pace, saved_pace;
  bool has_saved_pace;
  int depth;
  SlotMap tasks;          /* what is in its heap */
  lua_Integer referenced; /* of the timers there, and in the subclocks that run below it */
  uint64_t frame;         /* the one that `frame_time` is for */
  double frame_time;
};

/* [-0, +0, m] An upcall: a scope's task has begun to wait (1), or has run or stopped (-1). */
typedef void (*TaskCounted)(lua_State *L, Runtime *rt, Index task, int change);

typedef struct Timers {
  PromiseState below;
  SlotMap tasks;
  lua_State *task_stack; /* holds just the table of that map */
  TaskCounted task_counted;
  Task ticks, completions, immediates, frames; /* heads of circular lists */
  Task overdue;                       /* and of tasks that are due, as after an `advance` */
  lua_Integer referenced[TASK_KINDS]; /* waiting tasks that keep the loop alive */
  lua_Integer referenced_total;

  double frame_ms, frame_origin, frame_due, frame_time;
  bool is_in_frame;
  uint64_t frame_count;
  lua_Integer dropped_frames;
  Clock program_clock, real_clock;
  double rough_now; /* see `program_roughly_now` */
  uint32_t rough_count;
} Timers;

LAYER_STATE(Timers, timer_state, edit_timer_state)

static inline bool is_real_kind(TaskKind kind) {
  return kind == TASK_REAL_TIMEOUT || kind == TASK_REAL_INTERVAL;
}

/* The list that any other kind of task waits in. */
static inline Task *list_of(Timers *timers, TaskKind kind) {
  switch (kind) {
  case TASK_FRAME: return &timers->frames;
  case TASK_IMMEDIATE: return &timers->immediates;
  case TASK_COMPLETION: return &timers->completions;
  default: return &timers->ticks;
  }
}

/* How many of the library's timers keep the loop alive. */
static inline lua_Integer count_real_references(const Timers *timers) {
  return timers->referenced[TASK_REAL_TIMEOUT] + timers->referenced[TASK_REAL_INTERVAL];
}

static inline void count_reference(Timers *timers, const Task *task, int change) {
  if (!task->has_ref) return;
  timers->referenced[task->kind] += change;
  timers->referenced_total += change;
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

/* Appends all the tasks of one list to another. */
static inline void list_move(Task *from, Task *to) {
  if (list_is_empty(from)) return;
  from->next->previous = to->previous;
  to->previous->next = from->next;
  from->previous->next = to;
  to->previous = from->previous;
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
