/* The loop, under a host's own. */
#include <math.h>

#include "../debug/shared_hook.h"
#include "../loop/drain.h"
#include "../loop/drive.h"
#include "../loop/loop.h"
#include "../loop/mailbox.h"
#include "../loop/poller.h"
#include "../timer/clock.h"
#include "embed.h"

/* Takes the budget, and gives back the time to wait. */
static int attempt_step(lua_State *L, void *data) {
  double *ms = data;
  Runtime *rt = embed_runtime(L);
  drive_check_top_level(L, rt, "mt_step");
  double wait_ms = drive_step(L, rt, *ms >= 0 ? *ms : HUGE_VAL);
  if (wait_ms < 0 && loop_state(rt)->ticket_count > 0) wait_ms = HUGE_VAL;
  *ms = wait_ms < 0 ? MT_IDLE : poller_shorten(L, rt, wait_ms);
  loop_settings(rt)->host_wakes_at = wait_ms < 0 ? HUGE_VAL : program_now(rt) + *ms;
  return 0;
}

mt_status mt_step(lua_State *L, double budget_ms, double *wait_ms) {
  double ms = budget_ms;
  mt_status status = embed_try(L, attempt_step, &ms, 0, 0);
  if (wait_ms != NULL) *wait_ms = status == MT_OK ? ms : 0;
  return status;
}

static int attempt_run(lua_State *L, void *unused) {
  (void)unused;
  embed_call(L, NULL, "run", 0, 0);
  loop_settings(embed_runtime(L))->host_wakes_at = HUGE_VAL;
  return 0;
}

mt_status mt_run(lua_State *L) {
  return embed_try(L, attempt_run, NULL, 0, 0);
}

void mt_set_hook(lua_State *L, lua_Hook hook, int mask, int count) {
  shared_hook_set(L, embed_runtime(L), hook, mask, count);
}

int mt_descriptors(lua_State *L, int descriptors[MT_MAX_DESCRIPTORS]) {
  Runtime *rt = embed_runtime(L);
  descriptors[0] = mailbox_open(L, rt)->wakeup.descriptor;
  descriptors[1] = loop_state(rt)->poller_descriptor;
  loop_settings(rt)->is_watched = true;
  if (drain_has_work(rt)) embed_wake_host(L, rt);
  return descriptors[1] >= 0 ? 2 : 1;
}
