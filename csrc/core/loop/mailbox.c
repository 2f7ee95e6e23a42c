#include "mailbox.h"

#include <stdlib.h>

#include "../realm/watchdog.h"
#include "../timer/task_start.h"

Mailbox *mailbox_open(lua_State *L, Runtime *rt) {
  if (loop_state(rt)->mailbox != NULL) return loop_state(rt)->mailbox;
  Mailbox *mailbox = rt->closed ? NULL : calloc(1, sizeof *mailbox);
  Mutex *lock = mutex_new();
  if (mailbox == NULL || lock == NULL || !wakeup_open(&mailbox->wakeup)) {
    mutex_free(lock);
    free(mailbox);
    luaL_error(L, "cannot make the pipe that wakes the loop");
    return NULL;
  }
  shared_exchange(&mailbox->holders, 1);
  mailbox->lock = lock;
  mailbox->runtime = rt;
  return edit_loop_state(rt)->mailbox = mailbox;
}

void mailbox_hold(Mailbox *mailbox) {
  shared_add(&mailbox->holders, 1);
}

/* The loop may be waiting for this holder. The lock keeps the wakeup open while it is sent. */
void mailbox_release(Mailbox *mailbox) {
  mutex_lock(mailbox->lock);
  bool is_last = shared_add(&mailbox->holders, -1) == 1;
  wakeup_send(&mailbox->wakeup);
  mutex_unlock(mailbox->lock);
  if (!is_last) return;
  wakeup_close(&mailbox->wakeup);
  mutex_free(mailbox->lock);
  free(mailbox);
}

bool mailbox_post(Mailbox *mailbox, void (*callback)(lua_State *, void *), void *data) {
  Post *post = malloc(sizeof *post);
  if (post == NULL) return false;
  *post = (Post){NULL, callback, data};
  mutex_lock(mailbox->lock);
  bool is_open = !mailbox->is_closed;
  if (is_open) {
    *(mailbox->first != NULL ? &mailbox->last->next : &mailbox->first) = post;
    mailbox->last = post;
    shared_add(&mailbox->post_count, 1);
  }
  mutex_unlock(mailbox->lock);
  if (is_open)
    wakeup_send(&mailbox->wakeup);
  else
    free(post);
  return is_open;
}

/* There must be one. */
static Post take_post(Mailbox *mailbox) {
  mutex_lock(mailbox->lock);
  Post *oldest = mailbox->first;
  mailbox->first = oldest->next;
  shared_add(&mailbox->post_count, -1);
  mutex_unlock(mailbox->lock);
  Post post = *oldest;
  free(oldest);
  return post;
}

/* A post stays in the mailbox until this moment, so that nothing on the way can lose it. */
static int deliver_post(lua_State *L) {
  Loop *loop = edit_loop_state(upvalue_runtime(L));
  loop->posts_scheduled--;
  Post post = take_post(loop->mailbox);
  post.callback(L, post.data);
  return 0;
}

void mailbox_collect(lua_State *L, Runtime *rt) {
  Loop *loop = edit_loop_state(rt);
  wakeup_clear(&loop->mailbox->wakeup);
  int count = shared_load(&loop->mailbox->post_count);
  if (loop->posts_scheduled == count) return;
  push_closure(L, rt, deliver_post, 0);
  for (; loop->posts_scheduled < count; loop->posts_scheduled++) {
    task_start(L, rt, TASK_COMPLETION, 0, lua_gettop(L), 0);
    lua_pop(L, 1);
  }
  lua_pop(L, 1);
}

void mailbox_close(Runtime *rt) {
  Mailbox *mailbox = loop_state(rt)->mailbox;
  if (mailbox == NULL) return;
  mailbox->runtime = NULL;
  mutex_lock(mailbox->lock);
  mailbox->is_closed = true;
  shared_exchange(&mailbox->allows_termination, false);
  mutex_unlock(mailbox->lock);
  while (mailbox_has_posts(loop_state(rt))) {
    Post post = take_post(mailbox);
    post.callback(NULL, post.data);
  }
  edit_loop_state(rt)->mailbox = NULL;
  watchdog_set_request(rt, NULL);
  mailbox_release(mailbox);
}
