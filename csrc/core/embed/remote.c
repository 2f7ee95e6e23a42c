/* What other threads may do. */
#include "../../include/microtask_module.h"
#include "../async/resumption.h"
#include "../base/debug_hook.h"
#include "../loop/drive.h"
#include "../loop/mailbox.h"
#include "../realm/watchdog.h"
#include "embed.h"

mt_remote *mt_remote_acquire(lua_State *L) {
  Mailbox *mailbox = mailbox_open(L, embed_runtime(L));
  if (mailbox->api == NULL) mailbox->api = mt_find_api(L);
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

/* luv ends the process if one of its callbacks raises, so this waits until they are done. */
static void begin_termination(lua_State *L, lua_Debug *frame) {
  (void)frame;
  Runtime *rt = runtime_find(L);
  if (loop_state(rt)->is_polling) return;
  hook_withdraw(L, rt, HOOK_INTERRUPT);
  if (!watchdog_is_terminating(rt)) return;
  watchdog_allow_termination(rt, realm_state(rt)->watchdog.request);
  watchdog_watch_thread(L, rt);
}

void mt_terminate_in_handler(mt_remote *remote, lua_State *coroutine) {
  Runtime *rt = remote->runtime;
  if (rt == NULL) return;
  shared_exchange(&remote->wants_termination, true);
  watchdog_set_request(rt, &remote->wants_termination);
  HookRequest request = {.callback = begin_termination, .mask = LUA_MASKCOUNT, .count = 1};
  hook_request(rt->main_thread, rt, HOOK_INTERRUPT, request);
  if (async_state(rt)->active != NULL) hook_apply(async_state(rt)->active->thread, rt);
  hook_apply(running_thread(rt), rt);
  if (coroutine != NULL) hook_apply(coroutine, rt);
  wakeup_send(&remote->wakeup);
}

int mt_recover(lua_State *L) {
  Runtime *rt = embed_runtime(L);
  if (!watchdog_is_terminating(rt)) return false;
  drive_end_termination(L, rt);
  return true;
}
