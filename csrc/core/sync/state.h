/* The state of this layer: the permits and the inboxes that are in use. See `base/runtime.h`. */
#ifndef MICROTASK_SYNC_STATE_H
#define MICROTASK_SYNC_STATE_H

#include "../async/state.h"

/* A list, and a weak list: see `semaphore.c`. */
enum { ROOT_GRANTS = ASYNC_ROOTS_END, ROOT_GRANT_RECEIPTS, SYNC_ROOTS_END };

enum {
  TYPE_CHANNEL = ASYNC_TYPES_END,
  TYPE_SEMAPHORE,
  TYPE_PERMIT,
  TYPE_GROUP,
  TYPE_INBOX,
  SYNC_TYPES_END
};

typedef struct SyncState {
  AsyncState below;
  lua_Integer grant_count, grant_limit;
  lua_Integer expecting_inboxes; /* each will have a completion, so it keeps the loop alive */
} SyncState;

LAYER_STATE(SyncState, sync_state, edit_sync_state)

/* [-0, +0, m] */
static inline void sync_open(lua_State *L, Runtime *rt) {
  new_root_table(L, rt, ROOT_GRANTS, NULL);
  new_root_table(L, rt, ROOT_GRANT_RECEIPTS, "v");
}

#endif
