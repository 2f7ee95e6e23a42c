/*
 * A channel between threads. It belongs to no state: each state that has it holds one port of it.
 * `workers_lock` guards all of this, and the functions with "locked" in their names need it.
 *
 * A receiver waits in line with a ticket. When its turn comes, a message is lent to its port, and
 * that port's loop is rung. Only that thread can know whether the receiver still wants it, so the
 * message comes back if it does not.
 */
#ifndef MICROTASK_WORKER_CHANNEL_H
#define MICROTASK_WORKER_CHANNEL_H

#include "threads.h"

typedef struct Line {
  Message *first, *last;
  size_t count;
} Line;

/* Receivers wait only while there is no message, and senders only while the queue is full. */
struct Channel {
  Line queue;              /* a message's id is its place among all that were ever queued */
  Line senders, receivers; /* messages and empty tickets, with their ports and those ports' ids */
  double capacity;
  lua_Integer last_id;
  size_t lent_count;
  bool is_closed;
  bool has_ended; /* it is closed, and no message is left or can come back */

  /* The rest is for holders.c. */
  size_t port_count, reference_count; /* a reference is one mention of it in a message */
  size_t inner_count;                 /* how many of those are in the queues of suspects */
  bool is_suspect;
  Channel *next_suspect, *next_spared;
};

struct Port {
  Channel *channel;
  mt_remote *remote;     /* from its first wait on */
  Port *previous, *next; /* among the ports that have a remote */
  Line mail;             /* lent to it */
  size_t borrowed_count; /* lent too, and taken out of the mail to be offered to a receiver */
  lua_Integer sent_id;   /* of the last of its waiting senders whose message was taken */
  bool is_rung, is_evicted;
};

/* channel.c. Each rings the ports that have news, except `port`, whose caller looks for itself. */

/* The memory of the messages in all channels. */
INTERNAL size_t channels_count_bytes(void);

/* Gives NULL if it is empty. */
INTERNAL Message *line_take(Line *line);

/* Gives whether it has taken the message. With an id other than 0, it waits if there is no room. */
INTERNAL bool channel_send_locked(Port *port, Message *message, lua_Integer id);

/* Gives the message, unless it has left the line. */
INTERNAL Message *channel_unsend_locked(Port *port, lua_Integer id);

/* Gives the oldest message, or NULL. */
INTERNAL Message *channel_take_locked(Port *port);

/* Takes the ticket. The ids of a port's tickets must grow. */
INTERNAL void channel_wait_locked(Port *port, Message *ticket, lua_Integer id);
INTERNAL void channel_unwait_locked(Port *port, lua_Integer id);

/* Gives the oldest of the port's mail, or NULL. The loan ends with that message, or with NULL. */
INTERNAL Message *channel_borrow_locked(Port *port);
INTERNAL void channel_end_loan_locked(Port *port, Message *unwanted);

/* These two add the messages that will not be sent to a chain, to be freed without the lock. */
INTERNAL void channel_close_locked(Port *port, Message **dropped);
INTERNAL void channel_leave_locked(Port *port, Message **dropped);

/* holders.c */

/* The caller has counted one holder less. Frees whatever no thread can reach any more. */
INTERNAL void channel_collect_locked(Channel *channel, Message **dropped);

/* port.c */
INTERNAL void port_ring_locked(Port *port);

#endif
