/* The one part of a loop that other threads may touch. It lives until its last holder lets go. */
#ifndef MICROTASK_MAILBOX_H
#define MICROTASK_MAILBOX_H

#include "state.h"

typedef struct Post Post;
struct Post {
  Post *next;
  void (*callback)(lua_State *L, void *data); /* given NULL if it can never run */
  void *data;
};

typedef struct mt_remote {
  const void *api;           /* C modules expect their table of functions first */
  Runtime *volatile runtime; /* NULL once it is closed; for its own thread alone */
  Wakeup wakeup;
  SharedInt holders;
  SharedInt post_count;
  SharedInt allows_termination, wants_termination;
  Mutex *lock; /* for the rest */
  Post *first, *last;
  bool is_closed;
} Mailbox;

/* [-0, +0, v] The loop's mailbox, which is made at first use. */
INTERNAL Mailbox *mailbox_open(lua_State *L, Runtime *rt);

/* [-0, +0, m] Makes a completion of each post. */
INTERNAL void mailbox_collect(lua_State *L, Runtime *rt);

INTERNAL void mailbox_close(Runtime *rt);

/* These three are for any thread. */
INTERNAL void mailbox_hold(Mailbox *mailbox);
INTERNAL void mailbox_release(Mailbox *mailbox);
INTERNAL bool mailbox_post(Mailbox *mailbox, void (*callback)(lua_State *, void *), void *data);

static inline bool mailbox_has_posts(const Loop *loop) {
  return loop->mailbox != NULL && shared_load(&loop->mailbox->post_count) > 0;
}

/* Whether the loop is owed a result, and somebody has the means to bring it from another thread. */
static inline bool mailbox_expects_posts(const Loop *loop) {
  return (loop->ticket_count > 0 || loop->settings.has_waits) && loop->mailbox != NULL &&
         shared_load(&loop->mailbox->holders) > 1;
}

#endif
