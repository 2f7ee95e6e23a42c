/*
 * A game that pauses, slows down, and gives each plug-in a budget: game SCRIPT...
 * Game time moves only in fixed steps, so every run is the same. docs/games.md explains it.
 */
#define _POSIX_C_SOURCE 200809L

#include <lauxlib.h>
#include <lualib.h>
#include <microtask.h>
#include <pthread.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <time.h>

#define FRAME_MS 20
#define TIME_LIMIT_MS 200
#define MEMORY_LIMIT_BYTES 1000000

/* The stack holds the game's clock, and above it a realm for each plug-in. */
enum { CLOCK = 1, FIRST_PLUGIN };

static int frame;

typedef struct Load {
  pthread_t thread;
  mt_remote *remote;
  mt_ticket ticket;
  int bytes;
  char name[64];
} Load;

/* Back on the main thread. The state is NULL if it was closed in the meantime. */
static void finish_load(lua_State *L, void *data) {
  Load load = *(Load *)data;
  free(data);
  if (L == NULL) return;
  pthread_join(load.thread, NULL);
  lua_pushfstring(L, "%s (%d bytes)", load.name, load.bytes);
  mt_resolve(L, load.ticket, 1);
}

/* On a worker thread, which must not touch the state. The sleep stands for the disk. */
static void *run_load(void *data) {
  Load *load = data;
  mt_remote *remote = load->remote;
  nanosleep(&(struct timespec){.tv_nsec = 30000000}, NULL);
  load->bytes = 1024 * (int)strlen(load->name);
  if (!mt_post(remote, finish_load, load)) free(load);
  mt_remote_release(remote);
  return NULL;
}

/* loadAsset(name) returns a promise at once. No host code ever yields. */
static int load_asset(lua_State *L) {
  const char *name = luaL_checkstring(L, 1);
  mt_ticket ticket = mt_promise_new(L, NULL, NULL);
  if (ticket == 0) return 1;
  Load *load = malloc(sizeof *load);
  if (load == NULL) return luaL_error(L, "not enough memory");
  *load = (Load){.remote = mt_remote_acquire(L), .ticket = ticket};
  (void)snprintf(load->name, sizeof load->name, "%s", name);
  if (pthread_create(&load->thread, NULL, run_load, load) != 0) abort();
  return 1;
}

/* say(text) shows the frame and the game's time. Its upvalue is the clock. */
static int say(lua_State *L) {
  const char *text = luaL_checkstring(L, 1);
  printf("frame %3d, %4.0f ms: %s\n", frame, mt_clock_now(L, lua_upvalueindex(1)), text);
  return 0;
}

/* A failure is a reason, and above it the text. Its first line is enough here. */
static void show_failure(lua_State *L) {
  const char *text = lua_tostring(L, -1);
  printf("host: %.*s\n", (int)strcspn(text, "\n"), text);
  lua_pop(L, 2);
}

static void hear_result(lua_State *L, mt_state state, void *name) {
  if (state == MT_FULFILLED)
    printf("host: %s ended with %s\n", (const char *)name, luaL_tolstring(L, 1, NULL));
  else
    show_failure(L);
}

/* Pushes a realm that has a budget, the game's clock, and the host's two functions. */
static void push_realm(lua_State *L, const char *name) {
  lua_newtable(L);
  lua_pushstring(L, name);
  lua_setfield(L, -2, "name");
  lua_pushinteger(L, TIME_LIMIT_MS);
  lua_setfield(L, -2, "timeLimitMs");
  lua_pushinteger(L, MEMORY_LIMIT_BYTES);
  lua_setfield(L, -2, "memoryLimitBytes");
  lua_pushvalue(L, CLOCK);
  lua_setfield(L, -2, "clock");
  mt_realm_new_with_options(L);

  mt_realm_push_env(L, -1);
  lua_pushcfunction(L, load_asset);
  lua_setfield(L, -2, "loadAsset");
  lua_pushvalue(L, CLOCK);
  lua_pushcclosure(L, say, 1);
  lua_setfield(L, -2, "say");
  lua_pop(L, 1);
}

/* Pushes the script's main chunk, as a function of the realm on top, or else a failure. */
static mt_status compile_script(lua_State *L, const char *path, const char *name) {
  static char text[1 << 16];
  FILE *file = fopen(path, "rb");
  size_t size = file != NULL ? fread(text, 1, sizeof text, file) : 0;
  if (file == NULL || fclose(file) != 0 || size == sizeof text) {
    (void)fprintf(stderr, "cannot read %s, or it is too long\n", path);
    exit(EXIT_FAILURE);
  }
  return mt_realm_load(L, -1, text, size, name);
}

/* Pushes the plug-in's realm. The main chunk runs as an async call, so it can `await` anywhere. */
static void start_plugin(lua_State *L, char *path) {
  char *name = strrchr(path, '/') != NULL ? strrchr(path, '/') + 1 : path;
  luaL_checkstack(L, LUA_MINSTACK, "too many plug-ins");
  push_realm(L, name);
  if (compile_script(L, path, name) == MT_OK && mt_spawn(L, 0) == MT_OK) {
    mt_promise_listen(L, -1, hear_result, name);
    lua_pop(L, 1);
  } else {
    show_failure(L);
  }
}

/* A real game would also draw in each frame, and wait for the screen. */
static void play(lua_State *L, int frames, double speed) {
  printf("host: %d frames at speed %g\n", frames, speed);
  for (int i = 0; i < frames; i++) {
    frame++;
    mt_clock_advance(L, CLOCK, FRAME_MS * speed);
    /* A failure ends the step early, and the other plug-ins must still have their frame. */
    while (mt_step(L, MT_NO_BUDGET, NULL) != MT_OK) show_failure(L);
  }
}

static void show_usage(lua_State *L) {
  lua_gc(L, LUA_GCCOLLECT); /* so that the figures leave garbage out */
  for (int realm = FIRST_PLUGIN; realm <= lua_gettop(L); realm++) {
    mt_usage usage = mt_realm_stats(L, realm);
    lua_getfield(L, realm, "name");
    printf("  %-12s %6.1f ms %5d kB, timers: %d\n", lua_tostring(L, -1), usage.time_ms,
           (int)(usage.bytes / 1000), (int)usage.timers);
    lua_pop(L, 1);
  }
}

int main(int argc, char **argv) {
  lua_State *L = luaL_newstate();
  luaL_openlibs(L);
  mt_open(L);
  mt_clock_new(L, 0);
  for (int i = 1; i < argc; i++) start_plugin(L, argv[i]);

  /* The loading screen. Game time stands still, so this waits for the assets and for no timer. */
  while (mt_run(L) != MT_OK) show_failure(L);

  play(L, 10, 1);
  play(L, 50, 0);
  show_usage(L);
  play(L, 40, 0.25);
  play(L, 100, 1);
  show_usage(L);

  for (int realm = FIRST_PLUGIN; realm <= lua_gettop(L); realm++) {
    if (mt_realm_close(L, realm) != MT_OK) show_failure(L);
  }
  while (mt_run(L) != MT_OK) show_failure(L);
  lua_close(L);
  return EXIT_SUCCESS;
}
