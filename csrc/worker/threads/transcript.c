/*
 * What workers print while their maker records a trace. A transcript is no message: the maker is
 * not woken, and reads it when it next runs. So tracing changes no order.
 */
#include <string.h>

#include "threads.h"

#define TRANSCRIPT_TYPE "microtask.worker.Transcript"

/* A maker that is blocked or asleep reads nothing, so the rest is dropped after this much. */
#define MAX_UNREAD_BYTES ((size_t)32 * 1024 * 1024)

typedef struct Transcript Transcript;
struct Transcript {
  const mt_remote *reader; /* only ever compared */
  atomic_bool has_text;

  /* `workers_lock` guards the rest. */
  Transcript *next;
  Message *first, *last;
  size_t unread_bytes;
};

static Transcript *open_transcripts;
static atomic_int open_transcript_count;

static bool hears(const Transcript *transcript, const Worker *worker) {
  return transcript->reader == worker->maker || transcript->reader == worker->first_maker;
}

static int transcript_close(lua_State *L) {
  Transcript *transcript = luaL_checkudata(L, 1, TRANSCRIPT_TYPE);
  workers_lock();
  Transcript **link = &open_transcripts;
  while (*link != NULL && *link != transcript) link = &(*link)->next;
  if (*link != NULL) {
    *link = transcript->next;
    open_transcript_count--;
  }
  Message *unread = transcript->first;
  transcript->first = NULL;
  workers_unlock();
  free_chain(unread);
  return 0;
}

static int transcript_open(lua_State *L) {
  Transcript *transcript =
      memset(lua_newuserdatauv(L, sizeof *transcript, 0), 0, sizeof *transcript);
  luaL_newmetatable(L, TRANSCRIPT_TYPE);
  lua_pushcfunction(L, transcript_close);
  lua_setfield(L, -2, "__gc");
  lua_setmetatable(L, -2);
  mt_remote *remote = mt_remote_acquire(L);
  transcript->reader = remote;
  mt_remote_release(remote);
  workers_lock();
  transcript->next = open_transcripts;
  open_transcripts = transcript;
  open_transcript_count++;
  workers_unlock();
  return 1;
}

/* It takes all the texts at once, so that a worker which prints for ever cannot keep it here. */
static int transcript_read(lua_State *L) {
  Transcript *transcript = luaL_checkudata(L, 1, TRANSCRIPT_TYPE);
  if (!atomic_exchange(&transcript->has_text, false)) return 0;
  workers_lock();
  const Message *last = transcript->first != NULL ? transcript->last : NULL;
  workers_unlock();
  lua_newtable(L);
  Message **box = push_box(L);
  for (lua_Integer count = 1; last != NULL; count++) {
    workers_lock();
    *box = transcript->first;
    transcript->first = (*box)->next;
    transcript->unread_bytes -= sizeof **box + (*box)->size;
    workers_unlock();
    if (*box == last) last = NULL;
    lua_pushlstring(L, (*box)->bytes, (*box)->size);
    lua_rawseti(L, -3, count);
    message_free(*box);
    *box = NULL;
  }
  lua_pop(L, 1);
  return 1;
}

static int transcript_is_wanted(lua_State *L) {
  bool is_wanted = false;
  if (open_transcript_count > 0) {
    const Worker *worker = check_own_worker(L);
    workers_lock();
    for (const Transcript *each = open_transcripts; each != NULL; each = each->next)
      is_wanted |= hears(each, worker);
    workers_unlock();
  }
  lua_pushboolean(L, is_wanted);
  return 1;
}

static void append_locked(Transcript *transcript, const char *text, size_t size) {
  bool has_room = transcript->unread_bytes < MAX_UNREAD_BYTES;
  Message *message = has_room ? message_new(MESSAGE_CALL, 0, size) : NULL;
  if (message == NULL) return;
  memcpy(message->bytes, text, size);
  message->size = size;
  *(transcript->first == NULL ? &transcript->first : &transcript->last->next) = message;
  transcript->last = message;
  transcript->unread_bytes += sizeof *message + size;
  transcript->has_text = true;
}

static int transcript_write(lua_State *L) {
  size_t size = 0;
  const char *text = luaL_checklstring(L, 1, &size);
  const Worker *worker = check_own_worker(L);
  workers_lock();
  for (Transcript *each = open_transcripts; each != NULL; each = each->next) {
    if (hears(each, worker)) append_locked(each, text, size);
  }
  workers_unlock();
  return 0;
}

const luaL_Reg *transcripts_list_functions(void) {
  static const luaL_Reg functions[] = {
      {"openTranscript", transcript_open},   {"readTranscript", transcript_read},
      {"closeTranscript", transcript_close}, {"isTranscribed", transcript_is_wanted},
      {"transcribe", transcript_write},      {NULL, NULL}};
  return functions;
}
