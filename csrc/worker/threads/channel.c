/* The lines of a channel between threads, and how messages move between them. */
#include "channel.h"

#include <stdlib.h>

static atomic_size_t queued_bytes;

size_t channels_count_bytes(void) {
  return atomic_load_explicit(&queued_bytes, memory_order_relaxed);
}

/* After `previous`, or first if that is NULL. */
static void line_insert(Line *line, Message *previous, Message *message) {
  Message **link = previous != NULL ? &previous->next : &line->first;
  message->next = *link;
  *link = message;
  if (message->next == NULL) line->last = message;
  line->count++;
  size_t bytes = channels_count_bytes() + sizeof *message + message->capacity;
  atomic_store_explicit(&queued_bytes, bytes, memory_order_relaxed);
}

/* The one after `previous`, or the first if that is NULL. Gives NULL if there is none. */
static Message *line_remove(Line *line, Message *previous) {
  Message **link = previous != NULL ? &previous->next : &line->first;
  Message *message = *link;
  if (message == NULL) return NULL;
  *link = message->next;
  if (message == line->last) line->last = previous;
  line->count--;
  size_t bytes = channels_count_bytes() - sizeof *message - message->capacity;
  atomic_store_explicit(&queued_bytes, bytes, memory_order_relaxed);
  return message;
}

Message *line_take(Line *line) {
  return line_remove(line, NULL);
}

/* Keeps the order of the ids, so a message that has come back goes ahead of all that are newer. */
static void line_insert_in_order(Line *line, Message *message) {
  Message *previous = line->last;
  if (previous != NULL && previous->id > message->id) {
    previous = NULL;
    for (Message *older = line->first; older->id < message->id; older = older->next)
      previous = older;
  }
  line_insert(line, previous, message);
}

/* Removes the port's first waiter whose id is at least that, if it has one. */
static Message *line_remove_waiter(Line *line, const Port *port, lua_Integer least_id) {
  Message *previous = NULL;
  for (Message *waiter = line->first; waiter != NULL; waiter = waiter->next) {
    if (waiter->port == port && waiter->id >= least_id) return line_remove(line, previous);
    previous = waiter;
  }
  return NULL;
}

/* Moves all of the port's waiters to the chain. */
static void line_drop_waiters(Line *line, const Port *port, Message **dropped) {
  Message *previous = NULL;
  for (Message *waiter = line->first, *next; waiter != NULL; waiter = next) {
    next = waiter->next;
    if (waiter->port != port) {
      previous = waiter;
      continue;
    }
    line_remove(line, previous);
    waiter->next = *dropped;
    *dropped = waiter;
  }
}

static void ring_other(Port *port, const Port *actor) {
  if (port != actor) port_ring_locked(port);
}

static void enqueue(Channel *channel, Message *message) {
  message->id = ++channel->last_id;
  line_insert(&channel->queue, channel->queue.last, message);
}

/* There must be one. */
static void accept_sender(Channel *channel, const Port *actor) {
  Message *message = line_take(&channel->senders);
  message->port->sent_id = message->id;
  ring_other(message->port, actor);
  enqueue(channel, message);
}

/* There must be a receiver and a message. */
static void lend(Channel *channel, const Port *actor) {
  Message *ticket = line_take(&channel->receivers);
  line_insert_in_order(&ticket->port->mail, line_take(&channel->queue));
  channel->lent_count++;
  ring_other(ticket->port, actor);
  free(ticket);
}

static bool has_room(const Channel *channel) {
  return channel->receivers.first != NULL || (double)channel->queue.count < channel->capacity;
}

/* Moves every message that can move. */
static void advance(const Port *actor) {
  Channel *channel = actor->channel;
  for (;;) {
    if (channel->queue.first != NULL && channel->receivers.first != NULL)
      lend(channel, actor);
    else if (channel->senders.first != NULL && has_room(channel))
      accept_sender(channel, actor);
    else
      break;
  }
  if (!channel->is_closed || channel->has_ended) return;
  channel->has_ended = channel->queue.first == NULL && channel->lent_count == 0;
  if (!channel->has_ended) return;
  for (const Message *ticket = channel->receivers.first; ticket != NULL; ticket = ticket->next)
    ring_other(ticket->port, actor);
}

bool channel_send_locked(Port *port, Message *message, lua_Integer id) {
  Channel *channel = port->channel;
  if (channel->is_closed || port->is_evicted || (id == 0 && !has_room(channel))) return false;
  if (id == 0) {
    enqueue(channel, message);
  } else {
    message->port = port;
    message->id = id;
    line_insert(&channel->senders, channel->senders.last, message);
  }
  advance(port);
  return true;
}

Message *channel_unsend_locked(Port *port, lua_Integer id) {
  return id > port->sent_id ? line_remove_waiter(&port->channel->senders, port, id) : NULL;
}

Message *channel_take_locked(Port *port) {
  Channel *channel = port->channel;
  if (port->is_evicted) return NULL;
  if (channel->queue.first == NULL && channel->senders.first != NULL) accept_sender(channel, port);
  Message *message = line_take(&channel->queue);
  advance(port);
  return message;
}

void channel_wait_locked(Port *port, Message *ticket, lua_Integer id) {
  if (port->is_evicted) {
    free(ticket);
    return;
  }
  ticket->port = port;
  ticket->id = id;
  line_insert(&port->channel->receivers, port->channel->receivers.last, ticket);
  advance(port);
}

static void give_back(Channel *channel, Message *message) {
  line_insert_in_order(&channel->queue, message);
  channel->lent_count--;
}

/*
 * A port's mail goes to its oldest receivers. So if this one's ticket has been served, the next
 * ticket is no longer needed, and only when there is none does a message come back: the newest.
 */
void channel_unwait_locked(Port *port, lua_Integer id) {
  Message *ticket = line_remove_waiter(&port->channel->receivers, port, id);
  if (ticket != NULL || port->mail.first == NULL) {
    free(ticket);
    return;
  }
  Message *previous = NULL;
  for (Message *older = port->mail.first; older->next != NULL; older = older->next)
    previous = older;
  give_back(port->channel, line_remove(&port->mail, previous));
  advance(port);
}

Message *channel_borrow_locked(Port *port) {
  Message *message = line_take(&port->mail);
  if (message != NULL) port->borrowed_count++;
  return message;
}

void channel_end_loan_locked(Port *port, Message *unwanted) {
  if (unwanted != NULL) line_insert_in_order(&port->channel->queue, unwanted);
  if (port->borrowed_count > 0) {
    port->borrowed_count--;
    port->channel->lent_count--;
  }
  advance(port);
}

void channel_close_locked(Port *port, Message **dropped) {
  port->channel->is_closed = true;
  for (Message *message; (message = line_take(&port->channel->senders)) != NULL;) {
    ring_other(message->port, port);
    message->next = *dropped;
    *dropped = message;
  }
  advance(port);
}

void channel_leave_locked(Port *port, Message **dropped) {
  Channel *channel = port->channel;
  port->is_evicted = true;
  line_drop_waiters(&channel->senders, port, dropped);
  line_drop_waiters(&channel->receivers, port, dropped);
  while (port->mail.first != NULL) give_back(channel, line_take(&port->mail));
  channel->lent_count -= port->borrowed_count;
  port->borrowed_count = 0;
  advance(port);
}
