/* What other threads may do. */
#include "../loop/drive.h"
#include "../loop/mailbox.h"
#include "../realm/watchdog.h"
#include "embed.h"

mt_remote *mt_remote_acquire(lua_State *L) {
  Mailbox *mailbox = mailbox_open(L, embed_runtime(L));
  mailbox_hold(mailbox);
  return mailbox;
}

void mt_remote_release(mt_remote *remote) {
  mailbox_release(remote);
}

int mt_post(mt_remote *remote, mt_callback callback, void *data) {
  return callback != NULL && mailbox_post(remote, callback, data);
}

void mt_allow_termination(lua_State *L) {
  Runtime *rt = embed_runtime(L);
  Mailbox *mailbox = mailbox_open(L, rt);
  watchdog_allow_termination(rt, &mailbox->wants_termination);
  shared_exchange(&mailbox->allows_termination, true);
}

int mt_terminate(mt_remote *remote) {
  if (!shared_load(&remote->allows_termination)) return false;
  shared_exchange(&remote->wants_termination, true);
  wakeup_send(&remote->wakeup);
  return true;
}

int mt_recover(lua_State *L) {
  Runtime *rt = embed_runtime(L);
  if (!watchdog_is_terminating(rt)) return false;
  drive_end_termination(L, rt);
  return true;
}
