#include "channel.h"

#include "../async/cancel.h"
#include "../async/enrolment.h"
#include "../async/operation.h"
#include "../async/waitlist.h"
#include "../base/errors.h"
#include "../base/repair_list.h"
#include "../failure/events.h"
#include "../promise/combinators.h"
#include "object.h"

enum {
  CHANNEL_BUFFER = 1,
  CHANNEL_RETURNED,  /* messages that were put back, which come first; made when one is */
  CHANNEL_SENDERS,   /* each has its message as its OPERATION_VALUE */
  CHANNEL_RECEIVERS, /* operations, and the tickets of selects */
  CHANNEL_ON_REJOIN, /* a driver's function, or nil */
  CHANNEL_OBJECT
};

/* Receivers wait only while there is no message, and senders only while the buffer is full. */
typedef struct Channel {
  Fifo buffer, returned;
  const Waitlist *senders, *receivers;
  double capacity;
  bool is_closed;
} Channel;

/*
 * A `select` waits in several lines, and stays in the others for a while after one has served it.
 * So a ticket stands in for it there, and lets go of the promise that holds the message.
 */
enum { TICKET_CHANNELS = SLOT(2, ONLY(KIND_PROXY)) };

/* What came of offering a message to the receivers, from the worst to the best. */
typedef enum Offer { OFFER_UNHEARD, OFFER_SET_ASIDE, OFFER_TAKEN } Offer;

static Channel *channel_at(lua_State *L, Index index) {
  return lua_touserdata(L, index);
}

void channel_new(lua_State *L, Runtime *rt, double capacity) {
  Channel *channel = push_object(L, rt, TYPE_CHANNEL, sizeof *channel, CHANNEL_OBJECT);
  Index index = lua_gettop(L);
  *channel = (Channel){.buffer = FIFO_EMPTY, .returned = FIFO_EMPTY, .capacity = capacity};
  lua_newtable(L);
  lua_setiuservalue(L, index, CHANNEL_BUFFER);
  channel->senders = waitlist_new(L, rt);
  lua_setiuservalue(L, index, CHANNEL_SENDERS);
  channel->receivers = waitlist_new(L, rt);
  lua_setiuservalue(L, index, CHANNEL_RECEIVERS);
  object_new(L, rt, TYPE_CHANNEL, index);
  set_user_value(L, index, CHANNEL_OBJECT, index + 1);
  lua_remove(L, index);
}

/* [-0, +(0|1), -] Pushes the oldest operation that waits in one of the channel's lines. */
static Node *take_waiter(lua_State *L, Index channel, int line) {
  lua_getiuservalue(L, channel, line);
  Node *waiter = waitlist_take(L);
  if (waiter != NULL) waiter->is_resolved = true;
  return waiter;
}

/* [-0, +0, -] Spends a ticket, and tells each of its channels that it has stopped waiting. */
static void leave_all(lua_State *L, Index ticket) {
  node_at(L, ticket)->is_resolved = true;
  slot_clear(L, ticket, PROXY_PROMISE);
  Index channels = slot_push(L, ticket, TICKET_CHANNELS);
  for (lua_Integer i = 1; lua_rawgeti(L, channels, i) != LUA_TNIL; i++) {
    replace_with_user_value(L, CHANNEL_RECEIVERS);
    waitlist_note_departure(L, lua_gettop(L));
    lua_pop(L, 1);
  }
  lua_pop(L, 2);
}

/* [-0, +0, m] Whether the lone value on top would be followed, and not delivered. */
static bool is_thenable(lua_State *L, Runtime *rt) {
  if (!may_be_thenable(lua_type(L, -1))) return false;
  if (test_promise(L, rt, -1) != NULL) return true;
  if (!push_then_method(L, rt, lua_gettop(L))) return false;
  lua_pop(L, 1);
  return true;
}

/*
 * [-0, +0, m] Gives an operation that will receive `n` values the table for them, if it needs one,
 * as its OPERATION_VALUE. So a message that has left its channel needs no more memory.
 */
static void receipt_prepare(lua_State *L, Index operation, int n) {
  if (n == 1 && !node_at(L, operation)->needs_routing) return;
  values_new(L, n, n);
  slot_set(L, operation, OPERATION_VALUE);
}

/* [-n, +1, -] Moves the `n` values on top into the operation's table. */
static void fill_values(lua_State *L, Index operation, int n) {
  slot_take(L, operation, OPERATION_VALUE);
  lua_insert(L, -(n + 1));
  for (int i = n; i >= 1; i--) lua_rawseti(L, -(i + 1), i);
}

/* [-n, +0, m] Resolves such an operation. In a realm, the values travel as in `receipt.h`. */
static void receipt_fulfil(lua_State *L, Runtime *rt, Index operation, int n, Index channel) {
  Node *node = node_at(L, operation);
  bool is_receipt = node->needs_routing && !lua_isnil(L, -n) && (n > 1 || !is_thenable(L, rt));
  node->is_resolved = true;
  if (n == 1 && !is_receipt) {
    if (UNLIKELY(node->needs_routing)) slot_clear(L, operation, OPERATION_VALUE);
    promise_resolve_node(L, rt, operation, node, n);
    if (UNLIKELY(node->outcome == OUTCOME_PENDING)) member_enrol_follower(L, rt, operation);
    return;
  }
  fill_values(L, operation, n);
  if (is_receipt) {
    lua_pushvalue(L, channel);
    lua_rawseti(L, -2, VALUES_ORIGIN);
    receipt_begin_grace(rt);
  }
  promise_settle(L, rt, operation, OUTCOME_VALUES);
}

/* [-1, +0, m] Fulfils a receive or a `select` with the message on top. */
static void deliver(lua_State *L, Runtime *rt, Index channel, Index receiver, bool is_select) {
  if (is_select) lua_getiuservalue(L, channel, CHANNEL_OBJECT);
  receipt_fulfil(L, rt, receiver, is_select ? 2 : 1, channel);
}

/* [-0, +0, m] `source` is the channel, or the list of a `select`. */
static Offer offer_to(lua_State *L, Runtime *rt, Index receiver, Index source, Index channel,
                      Index message) {
  if (UNLIKELY(promise_is_abandoned(L, rt, receiver)) && !lua_isnil(L, message)) {
    operation_set_aside(L, rt, receiver, source);
    return OFFER_SET_ASIDE;
  }
  lua_pushvalue(L, message);
  deliver(L, rt, channel, receiver, source != channel);
  return OFFER_TAKEN;
}

/* [-0, +0, m] For the ticket on top, whose `select` may have failed for lack of memory. */
static Offer offer_to_select(lua_State *L, Runtime *rt, Index channel, Index message) {
  Index ticket = lua_gettop(L);
  reserve_stack(L, 0);
  Index channels = slot_push(L, ticket, TICKET_CHANNELS);
  const Node *node = node_at(L, slot_push(L, ticket, PROXY_PROMISE));
  bool waits = node != NULL && node->outcome == OUTCOME_PENDING && !node->is_resolved;
  Offer result = waits ? offer_to(L, rt, channels + 1, channels, channel, message) : OFFER_UNHEARD;
  leave_all(L, ticket);
  lua_settop(L, ticket);
  return result;
}

/* [-0, +0, m] For the waiter on top. */
HOT Offer offer_to_waiter(lua_State *L, Runtime *rt, const Node *waiter, Index channel,
                          Index message) {
  return waiter->kind == KIND_PROXY ? offer_to_select(L, rt, channel, message)
                                    : offer_to(L, rt, lua_gettop(L), channel, channel, message);
}

/* [-0, +0, m] Gives a message, or nil, to the oldest receiver that waits, if there is one. */
static Offer offer(lua_State *L, Runtime *rt, Index channel, Index message) {
  Offer best = OFFER_UNHEARD;
  for (const Node *waiter;
       best != OFFER_TAKEN && (waiter = take_waiter(L, channel, CHANNEL_RECEIVERS)) != NULL;
       lua_pop(L, 1)) {
    Offer result = offer_to_waiter(L, rt, waiter, channel, message);
    if (result > best) best = result;
  }
  return best;
}

/* [-1, +0, m] */
static void store(lua_State *L, Index channel) {
  lua_getiuservalue(L, channel, CHANNEL_BUFFER);
  lua_insert(L, -2);
  fifo_push(L, &channel_at(L, channel)->buffer, lua_gettop(L) - 1);
  lua_pop(L, 1);
}

/* [-0, +(0|1), m] Fulfils the oldest sender, and pushes its message with room to store it. */
static bool take_from_sender(lua_State *L, Runtime *rt, Index channel, const Channel *state) {
  if (fifo_size(&state->buffer) > 0) {
    fifo_reserve(L, &state->buffer, push_user_value(L, channel, CHANNEL_BUFFER));
    lua_pop(L, 1);
  }
  if (take_waiter(L, channel, CHANNEL_SENDERS) == NULL) return false;
  Index sender = lua_gettop(L);
  slot_take(L, sender, OPERATION_VALUE);
  promise_resolve(L, rt, sender, 0);
  lua_replace(L, sender);
  return true;
}

/* [-0, +(0|1), m] Pushes the oldest message, which makes room for that of a sender. */
static bool take_message(lua_State *L, Runtime *rt, Index index, Channel *channel) {
  if (UNLIKELY(fifo_size(&channel->returned) > 0)) {
    fifo_pop(L, &channel->returned, push_user_value(L, index, CHANNEL_RETURNED));
    lua_replace(L, -2);
    return true;
  }
  if (waitlist_may_have_waiters(channel->senders) && take_from_sender(L, rt, index, channel)) {
    if (fifo_size(&channel->buffer) == 0) return true;
    store(L, index);
  }
  if (fifo_size(&channel->buffer) == 0) return false;
  fifo_pop(L, &channel->buffer, push_user_value(L, index, CHANNEL_BUFFER));
  lua_replace(L, -2);
  return true;
}

/* [-0, +0, m] */
static void reject_as_closed(lua_State *L, Runtime *rt, Index sender) {
  int note = repair_note(L, rt, sender);
  push_error(L, rt, "ClosedError", "the channel is closed");
  repair_dismiss(rt, note);
  promise_reject(L, rt, sender);
}

/* [-0, +?, m] For the receive or the ticket on top. */
static void set_aside_if_abandoned(lua_State *L, Runtime *rt, Index channel, Index line) {
  Index waiter = lua_gettop(L);
  bool is_ticket = node_at(L, waiter)->kind == KIND_PROXY;
  Index receiver = is_ticket ? slot_push(L, waiter, PROXY_PROMISE) : waiter;
  const Node *node = node_at(L, receiver);
  if (node == NULL || node->outcome != OUTCOME_PENDING || !promise_is_abandoned(L, rt, receiver))
    return;
  operation_set_aside(L, rt, receiver, is_ticket ? slot_push(L, waiter, TICKET_CHANNELS) : channel);
  if (is_ticket)
    leave_all(L, waiter);
  else
    waitlist_note_departure(L, line);
}

/* [-0, +0, m] A quiet channel must not keep a receive for every race that it has lost. */
HOT void thin_receivers(lua_State *L, Runtime *rt, Index channel) {
  if (UNLIKELY(waitlist_needs_thinning(channel_at(L, channel)->receivers)))
    waitlist_thin(L, rt, channel, CHANNEL_RECEIVERS, set_aside_if_abandoned);
}

/* [-0, +0, m] */
static void wait_in_line(lua_State *L, Runtime *rt, Index channel, int line, Index operation) {
  operation_wait_in_line(L, rt, operation, push_user_value(L, channel, line));
  lua_pop(L, 1);
}

/* [-0, +0, -] Frees the memory of a past burst. It may run a finalizer, so call it last. */
static void trim(lua_State *L, Index index, Channel *channel) {
  if (!fifo_is_wasteful(&channel->buffer) && !fifo_is_wasteful(&channel->senders->line) &&
      !fifo_is_wasteful(&channel->receivers->line)) {
    return;
  }
  fifo_trim(L, &channel->buffer, index, CHANNEL_BUFFER);
  waitlist_trim(L, push_user_value(L, index, CHANNEL_SENDERS));
  waitlist_trim(L, push_user_value(L, index, CHANNEL_RECEIVERS));
  lua_pop(L, 2);
}

/*
 * [-0, +0, m] Says whether there was a receiver, or else room in the buffer. A message is also kept
 * for a receiver that is set aside, since the program may go on to await that one.
 */
static bool place(lua_State *L, Runtime *rt, Index index, const Channel *channel, Index message) {
  Offer result =
      waitlist_may_have_waiters(channel->receivers) ? offer(L, rt, index, message) : OFFER_UNHEARD;
  if (result == OFFER_TAKEN) return true;
  if (result == OFFER_UNHEARD && (double)fifo_size(&channel->buffer) >= channel->capacity)
    return false;
  lua_pushvalue(L, message);
  store(L, index);
  return true;
}

void channel_send(lua_State *L, Runtime *rt, Index index, Index message) {
  if (operation_begin(L, rt) == NULL) return;
  if (UNLIKELY(rt->features & FEATURE_OBSERVED)) observe_wait(L, rt, lua_gettop(L), "send", 0);
  Index sender = lua_gettop(L);
  Channel *channel = channel_at(L, index);
  if (channel->is_closed) {
    reject_as_closed(L, rt, sender);
  } else if (place(L, rt, index, channel, message)) {
    promise_resolve(L, rt, sender, 0);
  } else {
    slot_store(L, sender, OPERATION_VALUE, message);
    wait_in_line(L, rt, index, CHANNEL_SENDERS, sender);
  }
  trim(L, index, channel);
}

bool channel_try_send(lua_State *L, Runtime *rt, Index index, Index message) {
  Channel *channel = channel_at(L, index);
  bool is_sent = !channel->is_closed && place(L, rt, index, channel, message);
  trim(L, index, channel);
  return is_sent;
}

void channel_offer(lua_State *L, Runtime *rt, Index channel, Index message) {
  Index taker = lua_gettop(L) + 1;
  for (const Node *waiter; (waiter = take_waiter(L, channel, CHANNEL_RECEIVERS)) != NULL;
       lua_pop(L, 2)) {
    if (waiter->kind == KIND_PROXY)
      slot_get(L, taker, PROXY_PROMISE);
    else
      lua_pushvalue(L, taker);
    lua_insert(L, taker);
    if (offer_to_waiter(L, rt, waiter, channel, message) == OFFER_TAKEN) break;
  }
  lua_settop(L, taker);
  trim(L, channel, channel_at(L, channel));
}

void channel_try_receive(lua_State *L, Runtime *rt, Index index) {
  Channel *channel = channel_at(L, index);
  if (!take_message(L, rt, index, channel)) lua_pushnil(L);
  trim(L, index, channel);
}

lua_Integer channel_size(lua_State *L, Index index) {
  const Channel *channel = channel_at(L, index);
  return fifo_size(&channel->buffer) + fifo_size(&channel->returned);
}

bool channel_has_line(lua_State *L, Index index, const void *waitlist) {
  const Channel *channel = channel_at(L, index);
  return waitlist == channel->senders || waitlist == channel->receivers;
}

/* [-0, +0, m] */
HOT void receive_into(lua_State *L, Runtime *rt, Index index, Index receiver) {
  Channel *channel = channel_at(L, index);
  if (take_message(L, rt, index, channel)) {
    deliver(L, rt, index, receiver, false);
  } else if (channel->is_closed) {
    lua_pushnil(L);
    deliver(L, rt, index, receiver, false);
  } else {
    wait_in_line(L, rt, index, CHANNEL_RECEIVERS, receiver);
  }
  trim(L, index, channel);
}

void channel_receive(lua_State *L, Runtime *rt, Index channel) {
  thin_receivers(L, rt, channel);
  if (operation_begin(L, rt) == NULL) return;
  if (UNLIKELY(rt->features & FEATURE_OBSERVED)) observe_wait(L, rt, lua_gettop(L), "receive", 0);
  receipt_prepare(L, lua_gettop(L), 1);
  receive_into(L, rt, channel, lua_gettop(L));
}

/* [-0, +0, m] A message comes before the news that another channel is closed. */
static bool select_at_once(lua_State *L, Runtime *rt, Index channels, Index receiver) {
  Index channel = lua_gettop(L) + 1;
  lua_Integer closed = 0;
  bool has_message = false;
  for (lua_Integer i = 1; !has_message && lua_rawgeti(L, channels, i) != LUA_TNIL; i++) {
    has_message = take_message(L, rt, channel, channel_at(L, channel));
    if (closed == 0 && channel_at(L, channel)->is_closed) closed = i;
    if (!has_message) lua_pop(L, 1);
  }
  if (!has_message && closed != 0) {
    lua_rawgeti(L, channels, closed);
    lua_insert(L, channel);
  }
  if (has_message || closed != 0) deliver(L, rt, channel, receiver, true);
  lua_settop(L, channel - 1);
  return has_message || closed != 0;
}

/* Upvalue 2 is the ticket. */
static int stop_select(lua_State *L) {
  lua_pushvalue(L, lua_upvalueindex(2));
  leave_all(L, lua_gettop(L));
  return 0;
}

/* [-0, +2, m] Pushes a ticket that has no promise yet, and the function that withdraws it. */
static void push_ticket(lua_State *L, Runtime *rt, Index channels) {
  Node *ticket = lua_newuserdatauv(L, sizeof *ticket, SLOT_NUMBER(TICKET_CHANNELS));
  *ticket = (Node){.kind = KIND_PROXY};
  slot_store(L, lua_gettop(L), TICKET_CHANNELS, channels);
  lua_pushvalue(L, -1);
  push_closure(L, rt, stop_select, 1);
}

/* [-0, +0, m] */
static void select_into(lua_State *L, Runtime *rt, Index channels, Index receiver) {
  Index ticket = lua_gettop(L) + 1;
  Index stop = ticket + 1;
  push_ticket(L, rt, channels);
  if (!select_at_once(L, rt, channels, receiver)) {
    for (lua_Integer i = 1; lua_rawgeti(L, channels, i) != LUA_TNIL; i++, lua_settop(L, stop))
      waitlist_add(L, push_user_value(L, stop + 1, CHANNEL_RECEIVERS), ticket);
    member_enrol(L, rt, receiver);
    Node *node = node_at(L, receiver);
    node->role = ROLE_IN_LINE;
    if (node->is_enrolled) slot_store(L, receiver, OPERATION_STOP, stop);
    slot_store(L, ticket, PROXY_PROMISE, receiver);
  }
  lua_settop(L, ticket - 1);
}

void channel_select(lua_State *L, Runtime *rt, Index channels) {
  for (lua_Integer i = 1; lua_rawgeti(L, channels, i) != LUA_TNIL; i++, lua_pop(L, 1))
    thin_receivers(L, rt, lua_gettop(L));
  lua_pop(L, 1);
  if (operation_begin(L, rt) == NULL) return;
  receipt_prepare(L, lua_gettop(L), 2);
  select_into(L, rt, channels, lua_gettop(L));
}

void channel_set_on_rejoin(lua_State *L, Index channel, Index callback) {
  set_user_value(L, channel, CHANNEL_ON_REJOIN, callback);
}

/* [-0, +?, m] Tells a driver that the receive is about to wait, and says if it is still pending. */
static bool announce_rejoin(lua_State *L, Runtime *rt, Index channel, Index receiver) {
  if (channel_size(L, channel) > 0 || channel_at(L, channel)->is_closed) return true;
  if (lua_getiuservalue(L, channel, CHANNEL_ON_REJOIN) == LUA_TNIL) return true;
  lua_pushvalue(L, receiver);
  bool ok = call_callback(L, rt, 1, 0, "a channel's onRejoin");
  const Node *node = node_at(L, receiver);
  if (!ok && node->outcome == OUTCOME_PENDING) promise_settle(L, rt, receiver, OUTCOME_REJECTED);
  return node->outcome == OUTCOME_PENDING;
}

void channel_rejoin(lua_State *L, Runtime *rt, Index source, Index receiver) {
  if (lua_istable(L, source))
    select_into(L, rt, source, receiver);
  else if (announce_rejoin(L, rt, source, receiver))
    receive_into(L, rt, source, receiver);
}

void channel_close(lua_State *L, Runtime *rt, Index channel) {
  channel_at(L, channel)->is_closed = true;
  lua_pushnil(L);
  Index nothing = lua_gettop(L);
  int note = repair_note(L, rt, channel);
  while (offer(L, rt, channel, nothing) == OFFER_TAKEN) continue;
  for (; take_waiter(L, channel, CHANNEL_SENDERS) != NULL; lua_pop(L, 1)) {
    slot_clear(L, nothing + 1, OPERATION_VALUE);
    reject_as_closed(L, rt, nothing + 1);
  }
  repair_dismiss(rt, note);
  trim(L, channel, channel_at(L, channel));
  lua_pop(L, 1);
}

void channel_put_back(lua_State *L, Runtime *rt, Index channel, Index message) {
  lua_newtable(L);
  Index table = lua_gettop(L);
  Fifo *returned = &channel_at(L, channel)->returned;
  if (offer(L, rt, channel, message) != OFFER_TAKEN) {
    if (fifo_size(returned) == 0) set_user_value(L, channel, CHANNEL_RETURNED, table);
    lua_getiuservalue(L, channel, CHANNEL_RETURNED);
    lua_pushvalue(L, message);
    fifo_push(L, returned, table + 1);
  }
  lua_settop(L, table - 1);
}
