/*
 * The list of source files. They are compiled as one unit, so that the compiler can inline across
 * them and the library exports nothing but its API. Each also compiles on its own.
 */
#ifndef _GNU_SOURCE
#define _GNU_SOURCE
#endif
#define INTERNAL static

#ifdef MICROTASK_LUA_BRIDGE
#include "lua_bridge.h"
#endif

#ifdef _WIN32
#include "system/windows.c"
#else
#include "system/posix.c"
#endif

/* The rock's copy exports only this, so that it never stands in for a host's own, or the reverse.
 */
#ifndef MICROTASK_LIBRARY
#include "base/prelude.h"
EXPORTED int luaopen_microtask_core(lua_State *L);
BEGIN_HIDDEN
#include "include/microtask.h"
END_HIDDEN
#endif

#include "base/block_cache.c"
#include "base/debug_hook.c"
#include "base/errors.c"
#include "base/fifo.c"
#include "base/library_code.c"
#include "base/ring.c"
#include "base/runtime.c"
#include "base/slot_map.c"
#include "base/stack_walk.c"

#include "context/context.c"
#include "context/locals.c"
#include "context/ownership.c"

#include "failure/events.c"
#include "failure/failure.c"
#include "failure/frames.c"
#include "failure/listeners.c"
#include "failure/observe.c"
#include "failure/source.c"

#include "promise/combinators.c"
#include "promise/job.c"
#include "promise/promise.c"
#include "promise/queue.c"
#include "promise/reaction.c"
#include "promise/reaction_list.c"
#include "promise/rejections.c"
#include "promise/resolvers.c"
#include "promise/values.c"

#include "timer/clock.c"
#include "timer/heap.c"
#include "timer/task.c"
#include "timer/task_source.c"
#include "timer/task_start.c"

#include "async/activation.c"
#include "async/await.c"
#include "async/call.c"
#include "async/cancel.c"
#include "async/generator.c"
#include "async/member.c"
#include "async/operation.c"
#include "async/pool.c"
#include "async/relevance.c"
#include "async/resume.c"
#include "async/scope.c"
#include "async/scope_work.c"
#include "async/start.c"
#include "async/thread_list.c"
#include "async/wait.c"
#include "async/waitlist.c"

#include "sync/channel.c"
#include "sync/group.c"
#include "sync/inbox.c"
#include "sync/receipt.c"
#include "sync/semaphore.c"
#include "sync/timeout.c"

#include "debug/job_source.c"
#include "debug/steps.c"
#include "debug/traceback.c"
#include "debug/waiting.c"

#include "realm/realm.c"
#include "realm/watchdog.c"

#include "run/checkpoint.c"
#include "run/core.c"
#include "run/dispatch.c"
#include "run/guard.c"
#include "run/realm_call.c"
#include "run/recovery.c"
#include "run/repair.c"
#include "run/reports.c"

#include "loop/drain.c"
#include "loop/drive.c"
#include "loop/inspect.c"
#include "loop/interrupt.c"
#include "loop/loop.c"
#include "loop/mailbox.c"
#include "loop/poller.c"
#include "loop/steering.c"
#include "loop/turn.c"

#include "bind/async.c"
#include "bind/channels.c"
#include "bind/check.c"
#include "bind/command.c"
#include "bind/driver.c"
#include "bind/groups.c"
#include "bind/inboxes.c"
#include "bind/module.c"
#include "bind/observer.c"
#include "bind/polling.c"
#include "bind/promises.c"
#include "bind/queues.c"
#include "bind/realms.c"
#include "bind/runner.c"
#include "bind/running.c"
#include "bind/scopes.c"
#include "bind/steering.c"
#include "bind/timers.c"

#include "embed/calls.c"
#include "embed/promises.c"
#include "embed/queues.c"
#include "embed/realms.c"
#include "embed/remote.c"
#include "embed/running.c"
#include "embed/table.c"
#include "embed/tickets.c"
#include "embed/weak.c"
