/* What the files of the workers' C module share. It uses the runtime as any C module would. */
#ifndef MICROTASK_THREADS_H
#define MICROTASK_THREADS_H

#include <lauxlib.h>
#include <stdatomic.h>
#include <stdbool.h>

#include "../../include/microtask.h"
#include "os.h"

/* A worker hears the first three. Its maker hears the rest, and that a cancelled call has unwound.
 */
typedef enum MessageKind {
  MESSAGE_CALL,
  MESSAGE_CANCEL,
  MESSAGE_DROPPED,
  MESSAGE_FULFILLED,
  MESSAGE_REJECTED,
  MESSAGE_RETIRING,
  MESSAGE_COVERED,
  MESSAGE_FAILED,
  MESSAGE_ENDED
} MessageKind;

/* See channel.h. */
typedef struct Channel Channel;
typedef struct Port Port;

/* Values as bytes, in memory that belongs to no state. */
typedef struct Message Message;
struct Message {
  Message *next;
  MessageKind kind;
  bool has_repeats;
  lua_Integer id;     /* of a call or a worker */
  Port *port;         /* while it waits in a channel's line */
  Channel **channels; /* those that it mentions, which it holds */
  size_t channel_count;
  size_t size, capacity;
  char bytes[];
};

typedef enum Tag {
  TAG_NIL,
  TAG_FALSE,
  TAG_TRUE,
  TAG_INTEGER,
  TAG_FLOAT,
  TAG_SHORT_STRING, /* its size is one byte */
  TAG_LONG_STRING,
  TAG_TABLE, /* the number of its items and of its other pairs, and then those */
  TAG_ERROR,
  TAG_RESTORED, /* a table or a string, and then the `__restore` that makes the value of it */
  TAG_PORT,     /* the address of its channel */
  TAG_REPEAT    /* the number of a table or a long string that has come before */
} Tag;

/* Each function of the module has these. */
#define ERROR_METATABLE lua_upvalueindex(1)
#define RESTORE_KEY lua_upvalueindex(2)
#define PORT_METATABLE lua_upvalueindex(3)
#define SEEN_BOX lua_upvalueindex(4)
#define SPARE_BOX lua_upvalueindex(5)
#define UPVALUE_COUNT 5

typedef struct Worker Worker;
struct Worker {
  OsWork work; /* first, so that its callbacks can cast it */
  lua_Integer id;
  OsThread thread;
  mt_remote *maker;
  bool is_covered;              /* Its maker runs under luacov. */
  const mt_remote *first_maker; /* the one above it that is no worker; only ever compared */
  Message *settings;            /* see settings.c; NULL once its state has them */
  Message *farewell;            /* made early, so that a lack of memory cannot hide the end */
  atomic_bool must_stop, has_mail;
  atomic_bool has_writes; /* to finish as it closes */
  double idle_since;      /* these two are its own thread's: see `worker_linger` */
  bool is_in_demand;
  _Atomic(mt_remote *) remote; /* once its state is open */

  /* `workers_lock` guards the rest. */
  Worker *next;
  int holders; /* its maker's handle, and its thread until that is joined or detached */
  Message *first, *last;
  Message *unsent; /* a chain of what it had in channels' lines when it was stopped */
  bool is_listening, is_closing, has_heard_close, has_ended, is_given_up;
};

/* message.c */

/* Gives NULL if memory has run out. */
INTERNAL Message *message_new(MessageKind kind, lua_Integer id, size_t capacity);

/* [-0, +1, m] Pushes an empty box, which frees the message that is put into it. */
INTERNAL Message **push_box(lua_State *L);

/*
 * [-0, +1, m] The same for a box that Lua never sees. It is used again if it is left empty, since
 * making a box costs as much as copying a small message does. Fill it before anything can run.
 */
INTERNAL Message **push_spare_box(lua_State *L);

/*
 * [-0, +0, -] Frees the message now, since the collector does not know how large it is. The index
 * is absolute.
 */
INTERNAL void discard_box(lua_State *L, int index);

/* [-0, +0, v] */
INTERNAL Message **check_box(lua_State *L, int argument);

/* [-0, +0, v] Takes the message of a box. The two arguments before that are its kind and id. */
INTERNAL Message *take_addressed(lua_State *L, int argument);

/* [-0, +0, e] Frees the message, or hands it to the function that the registry has at `key`. */
INTERNAL void message_deliver(lua_State *L, const char *key, Message *message);

/* Has the maker's listener hear of it, or frees it. */
INTERNAL void message_post(mt_remote *maker, Message *message);

#define MAKER_LISTENER "microtask.worker.maker"
#define OWN_LISTENER "microtask.worker.own"
#define OWN_WORKER "microtask.worker.self"

/* holders.c. These take the lock. */

/* Gives false if memory has run out. */
INTERNAL bool message_hold(Message *message, Channel *channel);

/* It may be NULL. */
INTERNAL void message_free(Message *message);

/* Frees messages that are linked by `next`. */
INTERNAL void free_chain(Message *first);

/* port.c */

/* [-0, +1, m] Prepares the state, and pushes the metatable of its ports. */
INTERNAL void ports_open(lua_State *L);
INTERNAL const luaL_Reg *ports_list_functions(void);

/* [-0, +0, -] Gives NULL unless the value is a port. */
INTERNAL Channel *test_channel(lua_State *L, int value);

/* [-0, +1, m] Pushes this state's port of a channel that something holds meanwhile. */
INTERNAL void push_port(lua_State *L, Channel *channel);

/* Takes a state out of every line for good, and adds what it had there to the chain. */
INTERNAL void ports_evict_locked(const mt_remote *remote, Message **dropped);

/* pack.c and unpack.c */

/*
 * [-0, +1, m] Packs the first values of the stack into an empty box, and pushes nil. Or else it
 * empties the box, pushes the path to a value that cannot be copied, and gives what that is.
 */
INTERNAL const char *pack_values(lua_State *L, int count, Message **box);

/* [-?, +?, e] Pushes the values, and gives their number. The stack has their box and `lookUp`. */
INTERNAL int unpack_values(lua_State *L, const Message *message);

/* seen.c */

typedef struct Seen {
  Message **box; /* owns its memory */
  lua_Integer count;
} Seen;

/* Empties it. Its first memory is kept for the next message. */
INTERNAL void seen_reset(Seen *seen);

/* [-0, +0, m] Gives the number that the address has already, or else numbers it and gives 0. */
INTERNAL lua_Integer seen_add(lua_State *L, Seen *seen, const void *address);

/* settings.c */

/* [-0, +0, e] */
INTERNAL void settings_open(lua_State *L);

/* [-0, +0, e] The paths and the name are three arguments. Gives NULL if memory has run out. */
INTERNAL Message *settings_pack(lua_State *L, int first);

/* [-0, +3, m] Sets up `package` in a new state. Pushes the module's name, the folder and the id. */
INTERNAL void settings_apply(lua_State *L, Worker *worker);

/* worker.c. Those with "locked" in their names need the lock to be held. */

/* [-0, +0, -] The worker whose state this is, or NULL. The second raises in the place of that. */
INTERNAL Worker *find_own_worker(lua_State *L);
INTERNAL Worker *check_own_worker(lua_State *L);

/* Starts the thread, or gives an errno. */
INTERNAL int worker_start(Worker *worker);
INTERNAL void worker_release(Worker *worker);

/* For one that has ended. It lets go of the lock meanwhile, and may free the worker. */
INTERNAL void worker_join_locked(Worker *worker);

/* Has the worker's loop take one message. */
INTERNAL void worker_ring(Worker *worker);
INTERNAL void worker_linger(Worker *worker);
INTERNAL void worker_close_locked(Worker *worker);

/* Ends the workers of a maker, or with NULL all of them, and soon gives up on any that goes on. */
INTERNAL void workers_end(const mt_remote *maker);

/* state.c: the life of a worker's Lua state, on its thread. */
INTERNAL void state_run(Worker *worker);

/* stop.c */

/* The `on_interrupt` of a worker. */
INTERNAL bool stop_here(OsWork *work);

INTERNAL void stop_locked(Worker *worker);

/* transcript.c */

INTERNAL const luaL_Reg *transcripts_list_functions(void);

/* The module, and three of its functions. */
INTERNAL int open_threads(lua_State *L);
INTERNAL int threads_discard(lua_State *L);
INTERNAL int threads_pack(lua_State *L);
INTERNAL int threads_unpack(lua_State *L);

#endif
