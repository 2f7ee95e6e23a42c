/*
 * Samples of the running code. A standing hook would halve Lua's speed. So a ticker interrupts the
 * state's thread as that uses the CPU, and sets a hook that runs once, at the next instruction,
 * call or return. A long C function is therefore sampled as it returns, with all its time. Time in
 * which the thread waits or is blocked is in no sample. A coroutine that Lua's own library has
 * resumed cannot be found, so its time goes to that `resume`.
 *
 * Each user has a name in SamplerUser and a ticker of its own. It calls `sampler_start`, and its
 * function is then called inside the hook, on the thread that was running. That may allocate, which
 * no realm pays for, and may raise, which only loses the sample. It may read the current context,
 * and take a traceback. It must not run the program's code.
 *
 * A host may move a state to another thread between its calls, and a tick on the first must then
 * not touch it. So a user that the program has not asked for by name keeps itself muted, except
 * while the loop has control.
 */
#ifndef MICROTASK_SAMPLER_H
#define MICROTASK_SAMPLER_H

#include "state.h"

/* Linux rounds this up to its own tick, which is 1 to 10 ms, and Windows to 16 ms. */
#define SAMPLER_INTERVAL_MS 1

/* Starts a user, unmuted. Returns false if this system cannot sample, or the state is closing. */
INTERNAL bool sampler_start(Runtime *rt, SamplerUser user, TakeSample take, double interval_ms);

/* The same, but it gives a ticker that does not run yet, for any thread to start, or else NULL. */
INTERNAL Ticker *sampler_open(Runtime *rt, SamplerUser user, TakeSample take);

/* It need not have been started. */
INTERNAL void sampler_stop(Runtime *rt, SamplerUser user);

/* Drops a user's ticks, or stops dropping them. It is cheap, and does nothing if that is stopped.
 */
INTERNAL void sampler_mute(Runtime *rt, SamplerUser user, bool is_muted);

/* [-0, +0, -] Gives a user that is started a sample of the running C function, which has waited. */
INTERNAL void sampler_add_wait(lua_State *L, Runtime *rt, SamplerUser user, double ms);

/* For a state that is closing. */
INTERNAL void sampler_close_all(Runtime *rt);

#endif
