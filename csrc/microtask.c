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
#include "core/system/windows.c"
#else
#include "core/system/posix.c"
#endif

/* The rock's copy exports only this, so that it never stands in for a host's own, or the reverse.
 */
#ifndef MICROTASK_LIBRARY
#include "core/base/prelude.h"
EXPORTED int luaopen_microtask_core(lua_State *L);
BEGIN_HIDDEN
#include "include/microtask.h"
END_HIDDEN
#endif

#include "core/base/accounts.c"
#include "core/base/allocator.c"
#include "core/base/callback.c"
#include "core/base/debug_hook.c"
#include "core/base/errors.c"
#include "core/base/fifo.c"
#include "core/base/ledger.c"
#include "core/base/library_code.c"
#include "core/base/marks.c"
#include "core/base/pages.c"
#include "core/base/ring.c"
#include "core/base/runtime.c"
#include "core/base/shared_tables.c"
#include "core/base/slot_map.c"
#include "core/base/stack_walk.c"

#include "core/context/belongings.c"
#include "core/context/clock_choice.c"
#include "core/context/context.c"
#include "core/context/locals.c"
#include "core/context/name.c"
#include "core/context/ownership.c"

#include "core/failure/events.c"
#include "core/failure/failure.c"
#include "core/failure/frames.c"
#include "core/failure/listeners.c"
#include "core/failure/origin.c"
#include "core/failure/source.c"

#include "core/promise/combinators.c"
#include "core/promise/job.c"
#include "core/promise/promise.c"
#include "core/promise/queue.c"
#include "core/promise/reaction.c"
#include "core/promise/reaction_list.c"
#include "core/promise/rejections.c"
#include "core/promise/resolvers.c"
#include "core/promise/strays.c"
#include "core/promise/values.c"

#include "core/timer/clock.c"
#include "core/timer/heap.c"
#include "core/timer/parking.c"
#include "core/timer/subclock.c"
#include "core/timer/task.c"
#include "core/timer/task_source.c"
#include "core/timer/task_start.c"

#include "core/async/activation.c"
#include "core/async/await.c"
#include "core/async/call.c"
#include "core/async/cancel.c"
#include "core/async/coroutine.c"
#include "core/async/enrolment.c"
#include "core/async/generator.c"
#include "core/async/member.c"
#include "core/async/operation.c"
#include "core/async/plain_resume.c"
#include "core/async/pool.c"
#include "core/async/relevance.c"
#include "core/async/resume.c"
#include "core/async/resumption.c"
#include "core/async/scope.c"
#include "core/async/scope_end.c"
#include "core/async/scope_work.c"
#include "core/async/start.c"
#include "core/async/wait.c"
#include "core/async/waitlist.c"

#include "core/sync/aside.c"
#include "core/sync/channel.c"
#include "core/sync/group.c"
#include "core/sync/inbox.c"
#include "core/sync/receipt.c"
#include "core/sync/semaphore.c"
#include "core/sync/timeout.c"

#include "core/debug/call_tree.c"
#include "core/debug/callers.c"
#include "core/debug/job_source.c"
#include "core/debug/profiler.c"
#include "core/debug/sampled_stack.c"
#include "core/debug/sampler.c"
#include "core/debug/shared_hook.c"
#include "core/debug/steps.c"
#include "core/debug/traceback.c"
#include "core/debug/waiting.c"

#include "core/realm/leftovers.c"
#include "core/realm/memory_alarm.c"
#include "core/realm/memory_limit.c"
#include "core/realm/realm.c"
#include "core/realm/usage.c"
#include "core/realm/watchdog.c"

#include "core/run/blame.c"
#include "core/run/checkpoint.c"
#include "core/run/core.c"
#include "core/run/dispatch.c"
#include "core/run/long_task.c"
#include "core/run/loose.c"
#include "core/run/realm_call.c"
#include "core/run/recovery.c"
#include "core/run/repair.c"
#include "core/run/reports.c"
#include "core/run/visit.c"

#include "core/loop/backlog.c"
#include "core/loop/drain.c"
#include "core/loop/drive.c"
#include "core/loop/inspect.c"
#include "core/loop/interrupt.c"
#include "core/loop/loop.c"
#include "core/loop/mailbox.c"
#include "core/loop/poller.c"
#include "core/loop/roll_call.c"
#include "core/loop/steering.c"
#include "core/loop/turn.c"

#include "core/bind/async.c"
#include "core/bind/channels.c"
#include "core/bind/check.c"
#include "core/bind/clocks.c"
#include "core/bind/command.c"
#include "core/bind/coroutines.c"
#include "core/bind/driver.c"
#include "core/bind/groups.c"
#include "core/bind/inboxes.c"
#include "core/bind/loader.c"
#include "core/bind/module.c"
#include "core/bind/observer.c"
#include "core/bind/polling.c"
#include "core/bind/profiles.c"
#include "core/bind/promises.c"
#include "core/bind/queues.c"
#include "core/bind/realms.c"
#include "core/bind/runner.c"
#include "core/bind/running.c"
#include "core/bind/scopes.c"
#include "core/bind/steering.c"
#include "core/bind/timers.c"

#include "core/embed/calls.c"
#include "core/embed/clocks.c"
#include "core/embed/promises.c"
#include "core/embed/queues.c"
#include "core/embed/realms.c"
#include "core/embed/remote.c"
#include "core/embed/running.c"
#include "core/embed/table.c"
#include "core/embed/tickets.c"
#include "core/embed/weak.c"
