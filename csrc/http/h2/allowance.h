/*
 * Telling a flood from honest use. Each frame of a client's costs something. Progress with a
 * request or a response earns that back, and so does time. A client that runs out is dropped.
 */
#ifndef MICROTASK_ALLOWANCE_H
#define MICROTASK_ALLOWANCE_H

#include <nghttp2/nghttp2.h>

#include "../wire.h"

/* All but the flag are counted in bytes. */
typedef struct Allowance {
  int64_t left, most;
  int64_t invited; /* answers to what we have sent, which may come late and all at once */
  int64_t unseen;  /* of the input, which is in no frame that nghttp2 has told of */
  bool is_spent;
} Allowance;

INTERNAL Allowance allowance_new(uint32_t max_streams);
INTERNAL void allowance_spend(Allowance *allowance, int64_t size);
INTERNAL void allowance_note_frame(Allowance *allowance, const nghttp2_frame_hd *frame);
INTERNAL void allowance_note_sent(Allowance *allowance, const nghttp2_frame_hd *frame);
INTERNAL void allowance_note_time(Allowance *allowance, int64_t ms);

/* A frame with some of a body earns back its own cost, in however many pieces it has arrived. */
INTERNAL void allowance_note_progress(Allowance *allowance);

/* Follows the reading of that much input. */
INTERNAL void allowance_note_input(Allowance *allowance, size_t size);

#endif
