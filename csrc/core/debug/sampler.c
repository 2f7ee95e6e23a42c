#include "sampler.h"

#include "../async/resumption.h"
#include "../base/debug_hook.h"
#include "../base/ledger.h"

/* Its arguments are a Sampling and a Sample. */
static int call_sampling(lua_State *L) {
  const Sampling *sampling = lua_touserdata(L, 1);
  const Sample *sample = lua_touserdata(L, 2);
  lua_settop(L, 0);
  reserve_stack(L, 0);
  sampling->take(L, sampling->rt, sample);
  return 0;
}

/* [-0, +0, -] */
static void hand_over_sample(lua_State *L, Sampling *sampling, int level) {
  Sample sample = sampling->due;
  sampling->due = (Sample){0};
  if (sampling->ticker == NULL || sample.ms == 0) return;
  sample.level = level + 1;
  AccountId payer = ledger_suspend(sampling->rt);
  lua_pushcfunction(L, call_sampling);
  lua_pushlightuserdata(L, sampling);
  lua_pushlightuserdata(L, &sample);
  if (lua_pcall(L, 2, 0, 0) != LUA_OK) lua_pop(L, 1);
  ledger_resume(sampling->rt, payer);
}

static void set_taking_samples(Runtime *rt, bool is_taking) {
  SIGNAL_FENCE();
  edit_debug_state(rt)->is_taking_samples = is_taking;
  SIGNAL_FENCE();
}

/* A function that is only being called has used no time yet. */
static void take_samples(lua_State *L, lua_Debug *frame) {
  Runtime *rt = runtime_find(L);
  int saved = errno;
  set_taking_samples(rt, true);
  hook_withdraw(L, rt, HOOK_SAMPLER);
  for (int user = 0; user < SAMPLER_USERS; user++)
    hand_over_sample(L, &edit_debug_state(rt)->samplings[user], frame->event == LUA_HOOKCALL);
  set_taking_samples(rt, false);
  errno = saved;
}

/* This runs as a signal handler. Lua can miss a hook that is set so, so every tick sets it. */
static void note_tick(void *data, double cpu_ms) {
  Sampling *sampling = data;
  if (debug_state(sampling->rt)->is_taking_samples) return;
  lua_State *running = running_thread(sampling->rt);
  if (running != sampling->armed) {
    sampling->due.unowned_ms += sampling->due.ms;
    sampling->due.ms = 0;
  }
  sampling->armed = running;
  sampling->due.ms += cpu_ms;
  hook_request_once(running, sampling->rt, take_samples);
}

Ticker *sampler_open(Runtime *rt, SamplerUser user, TakeSample take) {
  Sampling *sampling = &edit_debug_state(rt)->samplings[user];
  sampler_stop(rt, user);
  if (rt->closed) return NULL;
  *sampling = (Sampling){.rt = rt, .take = take};
  sampling->ticker = ticker_new(note_tick, sampling);
  return sampling->ticker;
}

bool sampler_start(Runtime *rt, SamplerUser user, TakeSample take, double interval_ms) {
  Ticker *ticker = sampler_open(rt, user, take);
  edit_debug_state(rt)->samplings[user].interval_ms = interval_ms;
  if (ticker != NULL && ticker_set_interval(ticker, interval_ms)) return true;
  sampler_stop(rt, user);
  return false;
}

void sampler_stop(Runtime *rt, SamplerUser user) {
  Sampling *sampling = &edit_debug_state(rt)->samplings[user];
  if (sampling->ticker != NULL) ticker_free(sampling->ticker);
  sampling->ticker = NULL;
}

void sampler_mute(Runtime *rt, SamplerUser user, bool is_muted) {
  Sampling *sampling = &edit_debug_state(rt)->samplings[user];
  if (sampling->ticker == NULL) return;
  if (is_muted || ticker_is_here(sampling->ticker))
    ticker_mute(sampling->ticker, is_muted);
  else
    sampler_start(rt, user, sampling->take, sampling->interval_ms);
  if (is_muted) sampling->due = (Sample){0};
}

void sampler_add_wait(lua_State *L, Runtime *rt, SamplerUser user, double ms) {
  Sampling *sampling = &edit_debug_state(rt)->samplings[user];
  if (debug_state(rt)->is_taking_samples) return;
  set_taking_samples(rt, true);
  sampling->due.ms += ms;
  hand_over_sample(L, sampling, 0);
  set_taking_samples(rt, false);
}

void sampler_close_all(Runtime *rt) {
  for (int user = 0; user < SAMPLER_USERS; user++) sampler_stop(rt, (SamplerUser)user);
}
