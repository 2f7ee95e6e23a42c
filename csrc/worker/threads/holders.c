/*
 * When a channel is freed. Ports hold it, and so do messages that mention it. Counting those is not
 * enough, since such a message may be in the channel's own queue, or two channels in each other's.
 *
 * So when a channel with no port loses a holder, it becomes a suspect, and so does each channel
 * with no port that a suspect's queue mentions. A suspect that is also mentioned elsewhere is
 * spared, with all that it leads to. No thread can reach the rest.
 */
#include <stdlib.h>

#include "channel.h"

/* Gives the new end of the list. */
static Channel *add_suspect(Channel *last, Channel *channel) {
  channel->is_suspect = true;
  channel->inner_count = 0;
  channel->next_suspect = NULL;
  if (last != NULL) last->next_suspect = channel;
  return channel;
}

static void find_suspects(Channel *first) {
  Channel *last = add_suspect(NULL, first);
  for (const Channel *suspect = first; suspect != NULL; suspect = suspect->next_suspect) {
    for (const Message *message = suspect->queue.first; message != NULL; message = message->next) {
      for (size_t index = 0; index < message->channel_count; index++) {
        Channel *mentioned = message->channels[index];
        if (mentioned->port_count > 0) continue;
        if (!mentioned->is_suspect) last = add_suspect(last, mentioned);
        mentioned->inner_count++;
      }
    }
  }
}

/* Gives the new top of the stack of those whose queues have yet to be read. */
static Channel *push_spared(Channel *top, Channel *channel) {
  if (!channel->is_suspect) return top;
  channel->is_suspect = false;
  channel->next_spared = top;
  return channel;
}

static void spare(Channel *channel) {
  for (Channel *top = push_spared(NULL, channel); top != NULL;) {
    const Message *message = top->queue.first;
    for (top = top->next_spared; message != NULL; message = message->next) {
      for (size_t index = 0; index < message->channel_count; index++)
        top = push_spared(top, message->channels[index]);
    }
  }
}

/* What these messages mention is either spared or about to be freed, so it needs no new search. */
static void empty_queue(Channel *channel, Message **dropped) {
  for (Message *message; (message = line_take(&channel->queue)) != NULL;) {
    while (message->channel_count > 0)
      message->channels[--message->channel_count]->reference_count--;
    message->next = *dropped;
    *dropped = message;
  }
}

void channel_collect_locked(Channel *channel, Message **dropped) {
  if (channel->port_count > 0) return;
  find_suspects(channel);
  for (Channel *suspect = channel; suspect != NULL; suspect = suspect->next_suspect) {
    if (suspect->reference_count > suspect->inner_count) spare(suspect);
  }
  for (Channel *suspect = channel; suspect != NULL; suspect = suspect->next_suspect) {
    if (suspect->is_suspect) empty_queue(suspect, dropped);
  }
  for (Channel *suspect = channel, *next; suspect != NULL; suspect = next) {
    next = suspect->next_suspect;
    if (suspect->is_suspect) free(suspect);
  }
}

/* The list is full whenever its count is 0 or a power of two. */
bool message_hold(Message *message, Channel *channel) {
  size_t count = message->channel_count;
  if ((count & (count - 1)) == 0) {
    Channel **grown = realloc(message->channels, (count > 0 ? 2 * count : 1) * sizeof(Channel *));
    if (grown == NULL) return false;
    message->channels = grown;
  }
  message->channels[message->channel_count++] = channel;
  workers_lock();
  channel->reference_count++;
  workers_unlock();
  return true;
}

static void release_channels(Message *message, Message **dropped) {
  workers_lock();
  while (message->channel_count > 0) {
    Channel *channel = message->channels[--message->channel_count];
    channel->reference_count--;
    channel_collect_locked(channel, dropped);
  }
  workers_unlock();
}

void free_chain(Message *first) {
  while (first != NULL) {
    Message *message = first;
    first = message->next;
    if (message->channel_count > 0) release_channels(message, &first);
    free(message->channels);
    free(message);
  }
}

void message_free(Message *message) {
  if (message != NULL) message->next = NULL;
  free_chain(message);
}
