#include "profiler.h"

#include <stdio.h>
#include <stdlib.h>

#include "sampled_stack.h"
#include "sampler.h"

#define MAX_STATE_NAME_SIZE 256

/* A shorter gap is kept for the next one, since ticks and samples are not quite in step. */
#define MIN_IDLE_MS 1

/* A state that can be sampled. Other threads read it, and change `interval_ms`, under the lock. */
struct ProfiledState {
  ProfiledState *next;
  int id, maker;
  Ticker *ticker;
  double interval_ms;  /* that the ticker runs at, or 0 */
  SampledStack *stack; /* too large for a thread that is deep in C calls. NULL until it is needed */
  char name[MAX_STATE_NAME_SIZE];
};

static ProfiledState *profiled_states;
static Profile *running_profiles;
static SharedInt last_state_id;

int profiler_id(Runtime *rt) {
  DebugState *state = edit_debug_state(rt);
  if (state->profiler_id == 0) state->profiler_id = shared_add(&last_state_id, 1) + 1;
  return state->profiler_id;
}

static const ProfiledState *find_state_locked(int id) {
  const ProfiledState *state = profiled_states;
  while (state != NULL && state->id != id) state = state->next;
  return state;
}

static bool covers_locked(const Profile *profile, const ProfiledState *state) {
  for (; state != NULL; state = find_state_locked(state->maker)) {
    if (state->id == profile->owner || state->maker == profile->owner) return true;
  }
  return false;
}

/* Has a state tick as often as the most demanding of its profiles asks. */
static void update_ticker_locked(ProfiledState *state) {
  double ms = 0;
  for (const Profile *profile = running_profiles; profile != NULL; profile = profile->next) {
    if (covers_locked(profile, state) && (ms == 0 || profile->interval_ms < ms))
      ms = profile->interval_ms;
  }
  if (ms != state->interval_ms && ticker_set_interval(state->ticker, ms)) state->interval_ms = ms;
}

static void update_tickers_locked(void) {
  for (ProfiledState *state = profiled_states; state != NULL; state = state->next)
    update_ticker_locked(state);
}

/* The owner's time is the wall clock's: what it has not used by now, with `used_ms`, was idle. */
static void add_idle_locked(Profile *profile, double used_ms) {
  profile->accounted_until += used_ms;
  double ms = system_clock() - profile->accounted_until;
  if (ms < MIN_IDLE_MS) return;
  call_tree_add(profile->tree, &(Place){.kind = PLACE_IDLE}, 1, 0, ms);
  profile->accounted_until += ms;
}

/* The stack ends with the state's name, which the owner's own samples go without. */
static void add_sample_locked(Profile *profile, const ProfiledState *state, const Sample *sample) {
  const SampledStack *stack = state->stack;
  bool is_owner = state->id == profile->owner;
  int lane = is_owner ? 0 : state->id;
  if (is_owner) add_idle_locked(profile, sample->unowned_ms + sample->ms);
  if (sample->unowned_ms > 0) {
    Place unowned[] = {{.kind = PLACE_PROGRAM}, stack->places[stack->count - 1]};
    call_tree_add(profile->tree, unowned, is_owner ? 1 : 2, lane, sample->unowned_ms);
  }
  call_tree_add(profile->tree, stack->places, stack->count - is_owner, lane, sample->ms);
}

static void take_profile_sample(lua_State *L, Runtime *rt, const Sample *sample) {
  ProfiledState *state = debug_state(rt)->profiled;
  if (state->stack == NULL) state->stack = malloc(sizeof *state->stack);
  if (state->stack == NULL) return;
  sampled_stack_read(L, rt, state->stack, sample->level);
  sampled_stack_add(state->stack, (Place){.kind = PLACE_WORKER, .text = state->name});
  process_lock();
  for (Profile *profile = running_profiles; profile != NULL; profile = profile->next) {
    if (!profile->is_being_read && covers_locked(profile, state))
      add_sample_locked(profile, state, sample);
  }
  process_unlock();
}

void profiler_join(Runtime *rt, int maker, const char *name) {
  if (debug_state(rt)->profiled != NULL) return;
  ProfiledState *state = calloc(1, sizeof *state);
  if (state != NULL) state->ticker = sampler_open(rt, SAMPLER_PROFILE, take_profile_sample);
  if (state == NULL || state->ticker == NULL) {
    free(state);
    return;
  }
  state->id = profiler_id(rt);
  state->maker = maker;
  (void)snprintf(state->name, sizeof state->name, "%s", name);
  edit_debug_state(rt)->profiled = state;
  process_lock();
  state->next = profiled_states;
  profiled_states = state;
  update_ticker_locked(state);
  process_unlock();
}

void profiler_leave(Runtime *rt) {
  ProfiledState *state = debug_state(rt)->profiled;
  if (state == NULL) return;
  process_lock();
  ProfiledState **link = &profiled_states;
  while (*link != state) link = &(*link)->next;
  *link = state->next;
  process_unlock();
  sampler_stop(rt, SAMPLER_PROFILE);
  edit_debug_state(rt)->profiled = NULL;
  free(state->stack);
  free(state);
}

static int count_profiles_locked(int owner) {
  int count = 0;
  for (const Profile *profile = running_profiles; profile != NULL; profile = profile->next)
    count += profile->owner == owner;
  return count;
}

const char *profile_start(Runtime *rt, Profile *profile) {
  /* A host may have moved the state to another thread since its last profile. */
  const ProfiledState *state = debug_state(rt)->profiled;
  if (state != NULL && !ticker_is_here(state->ticker)) profiler_leave(rt);
  profiler_join(rt, 0, "");
  state = debug_state(rt)->profiled;
  if (state == NULL)
    return rt->closed ? "the Lua state is closing" : "that needs Linux or Windows, and memory";
  process_lock();
  bool has_room = count_profiles_locked(state->id) < MAX_PROFILES;
  if (has_room) {
    profile->owner = state->id;
    profile->accounted_until = system_clock();
    profile->next = running_profiles;
    running_profiles = profile;
    update_tickers_locked();
  }
  bool is_ticking = state->interval_ms != 0;
  process_unlock();
  if (!has_room) return "8 are running already";
  if (is_ticking) return NULL;
  profile_stop(profile);
  return "the system has refused a timer, or has no free signal for one";
}

void profile_stop(Profile *profile) {
  if (profile->owner == 0) return;
  process_lock();
  if (!profile->is_being_read) add_idle_locked(profile, 0);
  Profile **link = &running_profiles;
  while (*link != profile) link = &(*link)->next;
  *link = profile->next;
  profile->owner = 0;
  update_tickers_locked();
  process_unlock();
}

void profile_set_being_read(Profile *profile, bool is_being_read) {
  process_lock();
  if (is_being_read && profile->owner != 0) add_idle_locked(profile, 0);
  profile->is_being_read = is_being_read;
  process_unlock();
}
