#include "session.h"

enum { FRAME_COST = 256, FRAMES_AT_ONCE = 2000, FRAMES_FOR_A_STREAM = 4, FRAMES_A_SECOND = 100 };

Allowance allowance_new(uint32_t max_streams) {
  int64_t most = (FRAMES_AT_ONCE + (int64_t)max_streams * FRAMES_FOR_A_STREAM) * FRAME_COST;
  return (Allowance){.left = most, .most = most};
}

static void earn(Allowance *allowance, int64_t size) {
  int64_t room = allowance->most - allowance->left;
  allowance->left += size < room ? size : room;
}

void allowance_spend(Allowance *allowance, int64_t size) {
  allowance->left -= size;
  allowance->is_spent |= allowance->left < 0;
}

static void spend_invited_first(Allowance *allowance, int64_t size) {
  int64_t covered = size < allowance->invited ? size : allowance->invited;
  allowance->invited -= covered;
  allowance_spend(allowance, size - covered);
}

void allowance_note_frame(Allowance *allowance, const nghttp2_frame_hd *frame) {
  allowance->unseen -= FRAME_HEADER_SIZE + (int64_t)frame->length;
  if (frame->type == NGHTTP2_WINDOW_UPDATE)
    spend_invited_first(allowance, FRAME_COST);
  else
    allowance_spend(allowance, FRAME_COST);
}

/* Data may be answered by updates of both windows. A reset may cross a whole window of a body. */
void allowance_note_sent(Allowance *allowance, const nghttp2_frame_hd *frame) {
  if (frame->type == NGHTTP2_HEADERS) {
    earn(allowance, (int64_t)FRAMES_FOR_A_STREAM * FRAME_COST);
  } else if (frame->type == NGHTTP2_DATA) {
    earn(allowance, FRAME_COST);
    allowance->invited += (int64_t)2 * FRAME_COST + (int64_t)frame->length;
  } else if (frame->type == NGHTTP2_RST_STREAM) {
    allowance->invited += (int64_t)2 * READING_WINDOW_SIZE;
  }
}

void allowance_note_progress(Allowance *allowance) {
  earn(allowance, FRAME_COST);
}

void allowance_note_time(Allowance *allowance, int64_t ms) {
  earn(allowance, ms * FRAMES_A_SECOND * FRAME_COST / 1000);
}

/* nghttp2 skips frames of unknown types, and those of closed streams, without a word. */
void allowance_note_input(Allowance *allowance, size_t size) {
  allowance->unseen += (int64_t)size;
  if (allowance->unseen <= 0) return;
  spend_invited_first(allowance, allowance->unseen);
  allowance->unseen = 0;
}
