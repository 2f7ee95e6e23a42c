/*
 * A game-style host: game SCRIPT...
 * Each script gets a realm. The host steps the loop once a frame, and loads assets on other
 * threads.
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

#define FRAME_MS 16
#define SCRIPT_BUDGET_MS 4  /* of each frame, for all scripts together */
#define SCRIPT_LIMIT_MS 200 /* for one script to keep the processor */

typedef struct Load {
  pthread_t thread;
  mt_remote *remote;
  mt_ticket ticket;
  int bytes;
  char name[64];
} Load;

static void sleep_ms(long ms) {
  nanosleep(&(struct timespec){.tv_nsec = ms * 1000000}, NULL);
}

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
  sleep_ms(3L * FRAME_MS);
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

/* Pushes the script's main chunk, or else a failure. */
static mt_status compile_script(lua_State *L, const char *path, const char *name) {
  static char text[1 << 16];
  FILE *file = fopen(path, "rb");
  size_t size = file != NULL ? fread(text, 1, sizeof text, file) : 0;
  if (file == NULL || fclose(file) != 0 || size == sizeof text) {
    (void)fprintf(stderr, "cannot read %s, or it is too long\n", path);
    exit(EXIT_FAILURE);
  }
  mt_realm_new(L, name, 0, SCRIPT_LIMIT_MS);
  mt_realm_push_env(L, -1);
  lua_pushcfunction(L, load_asset);
  lua_setfield(L, -2, "loadAsset");
  return mt_realm_load(L, -2, text, size, name);
}

/* The main chunk runs as an async call, so a script can `await` anywhere. */
static void start_script(lua_State *L, char *path) {
  char *name = strrchr(path, '/') != NULL ? strrchr(path, '/') + 1 : path;
  if (compile_script(L, path, name) == MT_OK && mt_spawn(L, 0) == MT_OK)
    mt_promise_listen(L, -1, hear_result, name);
  else
    show_failure(L);
  lua_settop(L, 0);
}

int main(int argc, char **argv) {
  lua_State *L = luaL_newstate();
  luaL_openlibs(L);
  mt_open(L);
  for (int i = 1; i < argc; i++) start_script(L, argv[i]);

  for (double wait_ms = 0; wait_ms != MT_IDLE; sleep_ms(FRAME_MS)) {
    if (mt_step(L, SCRIPT_BUDGET_MS, &wait_ms) != MT_OK) show_failure(L);
  }
  lua_close(L);
  return EXIT_SUCCESS;
}
