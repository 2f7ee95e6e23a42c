#include "aside.h"

#include "../async/cancel.h"
#include "../async/enrolment.h"
#include "../promise/job.h"
#include "channel.h"
#include "inbox.h"
#include "semaphore.h"

void aside_rejoin(lua_State *L, Runtime *rt, Index operation) {
  Node *node = node_at(L, operation);
  Index source = lua_gettop(L) + 1;
  reserve_stack(L, 0);
  node->role = ROLE_NONE;
  if (node->outcome != OUTCOME_PENDING) return;
  slot_take(L, operation, OPERATION_STOP);
  member_enrol(L, rt, operation);
  if (member_is_cancelled(L, rt, operation))
    member_interrupt(L, rt, operation);
  else if (test_type(L, rt, source, TYPE_SEMAPHORE))
    semaphore_join(L, rt, source, operation);
  else if (lua_isfunction(L, source))
    inbox_rejoin(L, source, operation);
  else
    channel_rejoin(L, rt, source, operation);
  lua_settop(L, source - 1);
}

void aside_rejoin_later(lua_State *L, Runtime *rt, Index operation) {
  job_enqueue(L, rt, operation);
  node_at(L, operation)->role = ROLE_OF_KIND;
  member_enrol(L, rt, operation);
}
