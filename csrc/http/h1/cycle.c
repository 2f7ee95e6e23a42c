/*
 * The cycle of an HTTP/1.1 connection: input arrives, a request is read and begun, its response is
 * sent, and the connection rests. Every request goes through these functions. They are methods of
 * the connection in `lua/microtask/http/h1/connection.lua`, whose first item is its Cycle. Whatever
 * has to wait, or ends the connection, is left to that file's own methods.
 */
#include <stddef.h>
#include <sys/socket.h>

#include "format.h"

/* Input is paused once this much is waiting for its turn. */
#define MAX_WAITING_SIZE ((size_t)64 * 1024)

#define HTTP_2_PREFACE "PRI * HTTP/2.0\r\n\r\nSM\r\n\r\n"

/* `lua/microtask/http/types/wire.lua` describes these, and the fields that Lua sees. */
typedef enum Phase { NEW, HEAD, BUSY, IDLE, CLOSING, CLOSED } Phase;
static const char *const PHASES[] = {"new", "head", "busy", "idle", "closing", "closed", NULL};

/* What the cycles of one state share. */
typedef struct Shared {
  lua_Integer last_stamp;
  DateCache date;
} Shared;

typedef struct Cycle {
  Parser parser;
  Shared *shared;
  Span input;     /* what has not been taken of the string in CYCLE_INPUT */
  int descriptor; /* or -1, if only the transport can write */
  Phase phase;
  lua_Integer stamp;
  lua_Integer entered_ms; /* when the phase began, if it keeps time */
  bool is_answering, has_body, has_begun, has_output, is_ending, is_last, owes_continue;
  bool has_input_ended, is_stopping, takes_preface, is_paused, is_reading_body, is_watched;
  bool keeps_time;
} Cycle;

enum { CYCLE_PILE = 1, CYCLE_INPUT, CYCLE_WAKE, CYCLE_EXCHANGE, CYCLE_BEGIN };

/* Each method begins with the connection, and most have its cycle next. */
enum { CONNECTION = 1, CYCLE };

/* [-0, +1, v] */
static Cycle *push_cycle(lua_State *L) {
  bool is_cycle = lua_istable(L, CONNECTION) && lua_rawgeti(L, CONNECTION, 1) == LUA_TUSERDATA &&
                  lua_rawlen(L, -1) == sizeof(Cycle);
  luaL_argcheck(L, is_cycle, CONNECTION, "it is no connection");
  return lua_touserdata(L, -1);
}

/* [-n, +results, e] Calls a method of the connection, with the values on top. */
static void call_method(lua_State *L, const char *name, int n, int results) {
  lua_getfield(L, CONNECTION, name);
  lua_pushvalue(L, CONNECTION);
  lua_rotate(L, -n - 2, 2);
  lua_call(L, n + 1, results);
}

/* [-0, +0, m] Has `advance` called in a completion, where it may run a handler. */
static void wake(lua_State *L, int index) {
  lua_getiuservalue(L, index, CYCLE_WAKE);
  lua_call(L, 0, 0);
}

static lua_Integer read_clock_ms(void) {
  struct timespec now;
  clock_gettime(CLOCK_MONOTONIC, &now);
  return (lua_Integer)now.tv_sec * 1000 + now.tv_nsec / 1000000;
}

static void enter(Cycle *cycle, Phase phase) {
  if (cycle->keeps_time) cycle->entered_ms = read_clock_ms();
  cycle->phase = phase;
  cycle->stamp = ++cycle->shared->last_stamp;
}

/* [-0, +0, e] Follows each taking of input. Reading on may bring more at once. */
static void after_taking(lua_State *L, Cycle *cycle) {
  if (cycle->input.size == 0) {
    lua_pushnil(L);
    lua_setiuservalue(L, CYCLE, CYCLE_INPUT);
  }
  if (!cycle->is_paused || cycle->has_input_ended || cycle->input.size >= MAX_WAITING_SIZE) return;
  cycle->is_paused = false;
  call_method(L, "resumeInput", 0, 0);
}

static int cycle_receive(lua_State *L) {
  enum { CHUNK = 2, OWN_CYCLE };
  Span chunk = check_span(L, CHUNK);
  Cycle *cycle = push_cycle(L);
  if (cycle->phase > IDLE) return 0;
  if (cycle->input.size > 0) lua_pushlstring(L, cycle->input.at, cycle->input.size);
  lua_pushvalue(L, CHUNK);
  if (cycle->input.size > 0) {
    lua_concat(L, 2);
    chunk = check_span(L, -1);
  }
  lua_setiuservalue(L, OWN_CYCLE, CYCLE_INPUT);
  cycle->input = chunk;
  if (cycle->has_body)
    call_method(L, "feedBody", 0, 0);
  else if (!cycle->is_answering)
    wake(L, OWN_CYCLE);
  if (cycle->input.size < MAX_WAITING_SIZE || cycle->is_paused) return 0;
  cycle->is_paused = true;
  call_method(L, "pauseInput", 0, 0);
  return 0;
}

/* [-0, +1, e] Pushes the request's body, or nil if what has arrived of it is refused. */
static bool push_body(lua_State *L, Cycle *cycle) {
  const Parser *parser = &cycle->parser;
  cycle->owes_continue = parser->head.expects_continue && !parser->asked.is_http_1_0;
  lua_pushinteger(L, (lua_Integer)parser->llhttp.content_length);
  call_method(L, "beginBody", 1, 1);
  return lua_toboolean(L, -1);
}

/* [-0, +0, e] Of a head that is refused before its end, the text is what has arrived. */
static void note_request(lua_State *L, const Cycle *cycle, int head_text) {
  if (lua_gettop(L) >= head_text) {
    lua_pushvalue(L, head_text);
  } else {
    lua_pushlstring(L, cycle->parser.pile.bytes, cycle->parser.pile.size);
    lua_pushlstring(L, cycle->input.at, cycle->input.size);
    lua_concat(L, 2);
  }
  call_method(L, "noteRequest", 1, 0);
}

static int cycle_note_late_request(lua_State *L) {
  lua_settop(L, CONNECTION);
  note_request(L, push_cycle(L), CYCLE + 1);
  return 0;
}

/* [-0, +?, e] */
static void read_request(lua_State *L, Cycle *cycle) {
  enum { INPUT = CYCLE + 1, BEGIN, EXCHANGE, HEAD_TEXT };
  lua_getiuservalue(L, CYCLE, CYCLE_INPUT);
  lua_getiuservalue(L, CYCLE, CYCLE_BEGIN);
  lua_getiuservalue(L, CYCLE, CYCLE_EXCHANGE);
  int outcome = parser_read_head(L, &cycle->parser, &cycle->input, CYCLE, INPUT);
  if (cycle->is_watched && outcome != READ_PART) note_request(L, cycle, HEAD_TEXT);
  if (outcome == READ_WHOLE) {
    enter(cycle, BUSY);
    cycle->has_body = parser_expects_body(&cycle->parser);
    cycle->has_begun = cycle->is_ending = cycle->owes_continue = false;
  } else if (outcome != READ_PART) {
    lua_pushinteger(L, outcome);
    call_method(L, "refuse", 1, 0);
    return;
  } else if (cycle->parser.pile.size > 0 && cycle->phase != HEAD) {
    enter(cycle, HEAD);
  }
  bool is_whole = outcome == READ_WHOLE && (!cycle->has_body || push_body(L, cycle));
  after_taking(L, cycle);
  if (!is_whole) return;
  if (cycle->is_stopping) {
    lua_pushinteger(L, (lua_Integer)lua_rawlen(L, HEAD_TEXT));
    call_method(L, "decideIfLast", 1, 0);
  }
  cycle->is_answering = true;
  lua_call(L, lua_gettop(L) - BEGIN, 0);
}

/* Whether all that a new client has sent agrees with the preface of HTTP/2. */
static bool may_be_preface(const Cycle *cycle) {
  Span preface = LITERAL(HTTP_2_PREFACE);
  size_t size = cycle->input.size < preface.size ? cycle->input.size : preface.size;
  return cycle->takes_preface && cycle->phase == NEW &&
         memcmp(cycle->input.at, preface.at, size) == 0;
}

/* Requests that came before the end of the input are still answered, unless a handler waits. */
static int advance_unprotected(lua_State *L) {
  Cycle *cycle = push_cycle(L);
  if (cycle->phase == BUSY && !cycle->is_answering && !cycle->has_body) enter(cycle, IDLE);
  bool may_read = cycle->phase <= IDLE && cycle->phase != BUSY && cycle->input.size > 0;
  if (may_read && !may_be_preface(cycle)) {
    cycle->takes_preface = false;
    read_request(L, cycle);
    if (cycle->has_input_ended) wake(L, CYCLE);
  } else if (may_read && cycle->input.size >= strlen(HTTP_2_PREFACE)) {
    call_method(L, "switchToHttp2", 0, 0);
  } else if (cycle->has_input_ended) {
    call_method(L, "noticeEnd", 0, 0);
  }
  return 0;
}

static int cycle_advance(lua_State *L) {
  lua_pushcfunction(L, advance_unprotected);
  lua_pushvalue(L, CONNECTION);
  if (lua_pcall(L, 1, 0, 0) != LUA_OK) call_method(L, "fail", 1, 0);
  return 0;
}

/* A read that has run out of memory has taken bytes that it never gave, so none may follow it. */
static int cycle_take_body(lua_State *L) {
  lua_settop(L, CONNECTION);
  Cycle *cycle = push_cycle(L);
  if (cycle->is_reading_body) return raise_no_memory(L);
  cycle->is_reading_body = true;
  lua_getiuservalue(L, CYCLE, CYCLE_INPUT);
  Span rest = cycle->input;
  int outcome = parser_read_body(L, &cycle->parser, &rest);
  cycle->is_reading_body = false;
  if (outcome != READ_PART && outcome != READ_WHOLE) {
    luaL_pushfail(L);
    lua_pushinteger(L, outcome);
    return 2;
  }
  if (cycle->phase == BUSY) cycle->input = rest;
  cycle->owes_continue = false;
  cycle->has_body = outcome == READ_PART;
  lua_pushboolean(L, outcome == READ_WHOLE);
  return 2;
}

static int cycle_read_on(lua_State *L) {
  lua_settop(L, CONNECTION);
  after_taking(L, push_cycle(L));
  return 0;
}

static int cycle_take_input(lua_State *L) {
  Cycle *cycle = push_cycle(L);
  lua_pushlstring(L, cycle->input.at, cycle->input.size);
  cycle->input.size = 0;
  lua_pushnil(L);
  lua_setiuservalue(L, -3, CYCLE_INPUT);
  return 1;
}

/* [-0, +?, m] Gives how many bytes the system has taken. The writer will meet any failure again. */
static size_t send_now(lua_State *L, const Cycle *cycle, Span bytes) {
  if (cycle->descriptor >= 0) {
    ssize_t count = send(cycle->descriptor, bytes.at, bytes.size, MSG_DONTWAIT | MSG_NOSIGNAL);
    return count < 0 ? 0 : (size_t)count;
  }
  lua_pushlstring(L, bytes.at, bytes.size);
  call_method(L, "tryWrite", 1, 1);
  return (size_t)lua_tointeger(L, -1);
}

/* [-0, +0, e] Tells the connection what a draft holds, and how much of that has been sent. */
static void note_response(lua_State *L, const Draft *draft, size_t sent_size) {
  const Response *response = &draft->response;
  size_t joined_size = response->has_body && draft->framing == NULL ? response->body.size : 0;
  lua_Integer length = draft->framing == NULL ? (lua_Integer)joined_size : response->fields.length;
  lua_pushinteger(L, response->status);
  lua_pushinteger(L, (lua_Integer)(draft->text.n - joined_size));
  lua_pushinteger(L, (lua_Integer)sent_size);
  if (length != NO_LENGTH) lua_pushinteger(L, length);
  call_method(L, "noteResponse", length != NO_LENGTH ? 4 : 3, 0);
}

/* A client that still waits for "100 Continue" may or may not send its body, so none can follow. */
static int cycle_write_head(lua_State *L) {
  Cycle *cycle = push_cycle(L);
  lua_pop(L, 1);
  if (cycle->phase > IDLE) return 0;
  Draft draft;
  draft.must_close = cycle->is_last || cycle->owes_continue;
  const char *problem = format_response(L, &draft, cycle->parser.asked, &cycle->shared->date);
  if (problem != NULL) return push_problem(&draft.response.fields, problem);
  cycle->is_last = draft.must_close;
  cycle->owes_continue = false;
  Span unsent = {draft.text.b, draft.text.n};
  if (draft.framing == NULL && !cycle->has_output && cycle->phase <= IDLE) {
    cycle->has_begun = true;
    unsent = skip(unsent, send_now(L, cycle, unsent));
  }
  if (cycle->is_watched) note_response(L, &draft, draft.text.n - unsent.size);
  if (unsent.size == 0) return 0;
  cycle->has_output = true;
  cycle->is_ending = !draft.response.is_stream;
  lua_pushlstring(L, unsent.at, unsent.size);
  lua_pushstring(L, draft.framing);
  lua_pushinteger(L, draft.response.fields.length);
  call_method(L, "holdOutput", 3, 2);
  return 2;
}

static int cycle_release(lua_State *L) {
  Cycle *cycle = push_cycle(L);
  cycle->is_answering = false;
  if (cycle->is_watched) call_method(L, "reportOutcome", 0, 0);
  if (cycle->has_output) call_method(L, "dropOutput", 0, 0);
  if (cycle->is_last || cycle->has_body) {
    call_method(L, "endIrregularly", 0, 0);
    return 0;
  }
  enter(cycle, IDLE);
  if (cycle->input.size > 0 || cycle->has_input_ended) wake(L, lua_gettop(L));
  return 0;
}

/* [-0, +0, v] Gives the flag that the second argument names. */
static bool *check_flag(lua_State *L, Cycle *cycle) {
  static const char *const NAMES[] = {"isAnswering",  "hasBody",       "hasBegun",     "hasOutput",
                                      "isEnding",     "isLast",        "owesContinue", "isStopping",
                                      "takesPreface", "hasInputEnded", "isWatched",    NULL};
  bool *const flags[] = {&cycle->is_answering,    &cycle->has_body,    &cycle->has_begun,
                         &cycle->has_output,      &cycle->is_ending,   &cycle->is_last,
                         &cycle->owes_continue,   &cycle->is_stopping, &cycle->takes_preface,
                         &cycle->has_input_ended, &cycle->is_watched};
  return flags[luaL_checkoption(L, 2, NULL, NAMES)];
}

static int get_field(lua_State *L) {
  Cycle *cycle = check_object(L);
  const char *name = luaL_checkstring(L, 2);
  if (strcmp(name, "phase") == 0)
    lua_pushstring(L, PHASES[cycle->phase]);
  else if (strcmp(name, "stamp") == 0)
    lua_pushinteger(L, cycle->stamp);
  else if (strcmp(name, "ageMs") == 0)
    lua_pushinteger(L, read_clock_ms() - cycle->entered_ms);
  else if (strcmp(name, "waitingBytes") == 0)
    lua_pushinteger(L, (lua_Integer)cycle->input.size);
  else
    lua_pushboolean(L, *check_flag(L, cycle));
  return 1;
}

static int set_field(lua_State *L) {
  Cycle *cycle = check_object(L);
  if (strcmp(luaL_checkstring(L, 2), "phase") == 0)
    enter(cycle, (Phase)luaL_checkoption(L, 3, NULL, PHASES));
  else
    *check_flag(L, cycle) = lua_toboolean(L, 3);
  return 0;
}

/* Upvalue 2 is what the cycles share. The metatable keeps that alive for as long as any cycle. */
static int wire_new_cycle(lua_State *L) {
  enum { MAX_HEAD = 1, MAX_BODY, DESCRIPTOR, WAKE, EXCHANGE, BEGIN, KEEPS_TIME };
  bool keeps_time = lua_toboolean(L, KEEPS_TIME);
  Cycle *cycle = lua_newuserdatauv(L, sizeof *cycle, CYCLE_BEGIN);
  *cycle = (Cycle){.shared = lua_touserdata(L, lua_upvalueindex(2)),
                   .keeps_time = keeps_time,
                   .descriptor = (int)luaL_optinteger(L, DESCRIPTOR, -1)};
  parser_init(&cycle->parser, check_limit(L, MAX_HEAD), check_limit(L, MAX_BODY));
  enter(cycle, NEW);
  for (int argument = WAKE; argument <= BEGIN; argument++) {
    lua_pushvalue(L, argument);
    lua_setiuservalue(L, -2, argument - WAKE + CYCLE_WAKE);
  }
  lua_pushvalue(L, lua_upvalueindex(1));
  lua_setmetatable(L, -2);
  return 1;
}

void define_cycle(lua_State *L) {
  static const luaL_Reg methods[] = {{"receive", cycle_receive},
                                     {"advance", cycle_advance},
                                     {"takeBody", cycle_take_body},
                                     {"readOn", cycle_read_on},
                                     {"takeInput", cycle_take_input},
                                     {"writeHead", cycle_write_head},
                                     {"release", cycle_release},
                                     {"noteLateRequest", cycle_note_late_request},
                                     {NULL, NULL}};
  static const luaL_Reg metamethods[] = {
      {"__index", get_field}, {"__newindex", set_field}, {NULL, NULL}};
  luaL_setfuncs(L, methods, 0);
  lua_newtable(L);
  lua_pushvalue(L, -1);
  luaL_setfuncs(L, metamethods, 1);
  *(Shared *)lua_newuserdatauv(L, sizeof(Shared), 0) = (Shared){0};
  lua_pushvalue(L, -1);
  lua_setfield(L, -3, "shared");
  lua_pushcclosure(L, wire_new_cycle, 2);
  lua_setfield(L, -2, "newCycle");
}
