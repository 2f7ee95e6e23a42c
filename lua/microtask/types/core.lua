---@meta microtask.core
-- The C module. Its parts other than `public` serve the library's own modules, and may change.

local public = require "microtask.types.public"

--- What lets a Lua module be part of the library.
---@class microtask.core.modules
---@field shared table<string, any> state that Lua modules share without loading each other
---@field embedded table<string, string> the files of the library for hosts, or the executable
---@field loaders table<string, function> those of the library's modules that have been found
local modules = {}

--- Marks the calling module as the library's, which hides it from tracebacks.
function modules.claim() end

--- Asks `package.searchers` for a module of the library's, without running it.
---@param name string
---@return function? loader, any data
function modules.search(name) end

--- What code that drives I/O, or builds on promises, needs beyond the public calls.
---@class microtask.core.driver
local driver = {}

--- The length of a list by the combinators' rule.
---@param list any
---@return integer? length, string? problem
function driver.listLength(list) end

--- A handler whose job runs even in a realm that is closed or has passed its time limit.
---@generic F: function
---@param handler F
---@return F
function driver.essential(handler) end

---@return string? source "file:line" of the nearest frame that is the user's
function driver.callerSource() end

--- Notes the line that began a promise's work, for a report that has none of the user's frames.
---@param promise microtask.Promise
---@param site? string by default, `callerSource()`
---@return microtask.Promise promise
function driver.noteSite(promise, site) end

--- `scope:onCancel`, for a listener that must stay even after the scope's own work has ended.
---@param scope microtask.CancelScope
---@param listener fun(reason: any)
---@return fun() remove
function driver.listenUntilRemoved(scope, listener) end

--- An iterator calls this with its own two parameters before it waits, so that neither it nor the
--- `for` that called it keeps the last item alive meanwhile.
---@param state table its [1] is used
---@param item any
function driver.forgetItem(state, item) end

--- Whether the function at a level of the stack, as for `error`, was called as `module:function()`.
---@param level integer
---@return boolean
function driver.isCalledWithColon(level) end

--- Keeps an object alive until a checkpoint ends.
---@param object any
function driver.keep(object) end

---@param containsRejections? boolean with no listener, an unhandled one is then a suppressed error
---@return fun(fn: function, ...): any call calls in the realm, scope and locals of now
function driver.captureContext(containsRejections) end

--- Calls `fn` in the main realm, with no scope and no locals.
---@param fn function
---@return any ... its results
function driver.callOutside(fn, ...) end

--- Queues a task for the loop's I/O phase. It is dropped only if `fn` itself is a function of a
--- closed realm. If the realm of now has closed by then, it runs as under `callOutside`.
---@param fn function
---@return microtask.Handle
function driver.queueCompletion(fn, ...) end

--- The same, for one that is put off with the tasks of the promise's realm.
---@param promise microtask.Promise|false
---@param fn function
---@param state table
---@param ... any
function driver.queueCompletionFor(promise, fn, state, ...) end

--- Makes a completion that can be queued any number of times, at no cost in memory. It runs in the
--- realm, scope and locals of now.
---@param fn function
---@param argument any
---@return fun() queue does nothing while it is queued already
function driver.newCompletion(fn, argument) end

--- Calls `fn` as an async function, in a new scope that ends when it does.
---@param fn function
---@return microtask.Promise ended
---@nodiscard
function driver.spawnInScope(fn, ...) end

--- The same, as the last thing that a task does. An await may then go on without suspending.
---@param fn function
---@return microtask.Promise ended
---@nodiscard
function driver.spawnLast(fn, ...) end

--- Gives the message to the oldest receiver that is not abandoned. With none, nothing is kept.
---@param channel microtask.Channel
---@param message any
---@return microtask.Promise? taker
function driver.offer(channel, message) end

--- `fn` runs in the receive's context, just before one that was passed over waits again.
---@param channel microtask.Channel
---@param fn fun(receive: microtask.Promise)
function driver.onRejoin(channel, fn) end

--- Has each report of a failure of the current scope's work end with `during LABEL`. It comes first
--- in a call that `spawnInScope` has started.
---@param label any it becomes text only for a report
---@return microtask.CancelScope scope
function driver.labelScope(label) end

--- Whether an async call of it would go to a realm of its own.
---@param fn any
---@return boolean
function driver.hasRealm(fn) end

--- `rawset`, for a table that all realms share: its growth counts against no memory limit.
---@param shared table
---@param key any
---@param value any
function driver.setShared(shared, key, value) end

--- Wraps a listener, so that it runs in its own realm or else that of now, until that closes.
---@param fn function
---@return function
function driver.asListener(fn) end

--- Gives `fn`, bound to its own realm if it has one.
---@generic T
---@param fn T
---@return T
function driver.bindToOwnRealm(fn) end

--- The same for a function that stops or closes something. Once its realm has closed it still runs,
--- as under `callTimed`.
---@param fn function?
---@return function
function driver.asCleanUp(fn) end

--- Calls `fn` in the current realm, but under the time limit of the realm of `owner`. It cannot
--- await if there is a limit, or if that realm has closed.
---@param owner function
---@param fn function
---@param ... any
---@return any ...
function driver.callTimed(owner, fn, ...) end

--- Has `close(resource)` called when the current realm closes, or that of `listener`.
---@generic T
---@param resource T which the realm does not keep alive
---@param close fun(resource: T)
---@param listener? function
---@return T resource
function driver.closeWithRealm(resource, close, listener) end

--- Has the traceback of a promise that was just rejected begin with lines from another state.
---@param promise microtask.Promise
---@param lines string
function driver.noteFrames(promise, lines) end

---@return boolean
function driver.canAwait() end

---@param fn any
---@return any inner what `async` was given, or else the value itself
function driver.unwrapAsync(fn) end

--- Calls it on the program's clock, whatever Clock the caller follows.
---@param fn function
---@return any ...
function driver.callOnProgramClock(fn, ...) end

--- `now()` on that clock.
---@return number ms
function driver.programNow() end

---@param value any
---@return boolean
function driver.isClock(value) end

---@param realm microtask.Realm
---@param clock microtask.Clock? nil for the current one
function driver.setRealmClock(realm, clock) end

--- The library's own clock, which is never virtual. Its timers belong to no realm and no spec, and
--- fire after the completions of a turn, so I/O that was ready by a deadline is seen before it.
---@class microtask.RealClock
driver.realClock = {}

---@return number ms
function driver.realClock:now() end

---@param ms number
---@return microtask.Promise
---@nodiscard
function driver.realClock:sleep(ms) end

--- Only the deadline is real. The work inside keeps the program's clock.
---@param ms number
---@param fn function
---@return microtask.Promise
---@nodiscard
function driver.realClock:timeout(ms, fn, ...) end

---@param fn function runs as under `callOutside`
---@param ms? number
---@return microtask.Handle
function driver.realClock:setTimeout(fn, ms, ...) end

---@param fn function runs as under `callOutside`
---@param ms? number
---@return microtask.Handle
function driver.realClock:setInterval(fn, ms, ...) end

--- Holds one cancellable operation at a time, which keeps the loop alive.
---@class microtask.Inbox
local Inbox = {}

--- In a scope that is cancelled, the promise will reject and the inbox stays empty.
---@param kept any kept alive while the operation waits
---@return microtask.Promise? promise nil if another operation is waiting
function Inbox:expect(kept) end

--- Has a completion fulfil the operation. If that is cancelled first, `onCancel` gets the value.
---@param value any
---@param detail? any a second value, which goes where the first does
---@return boolean isTaken
function Inbox:post(value, detail) end

---@param ... any
function Inbox:resolve(...) end

---@param reason any
function Inbox:reject(reason) end

---@return microtask.Promise? promise of the operation that waits
---@return microtask.CancelScope? root its root scope
function Inbox:peek() end

--- It first sets aside an operation that is abandoned, if the driver has an `onRejoin`.
---@return boolean isWaiting
function Inbox:isWanted() end

---@param owner table has `onCancel(owner, value, detail)`, and may have `onRejoin(owner, note)`
---@return microtask.Inbox
function driver.newInbox(owner) end

--- How luv becomes the loop's poller.
---@class microtask.core.polling
local polling = {}

---@return microtask.CancelScope?
function polling.rootScope() end

---@class microtask.Poller
---@field isAlive fun(): boolean
---@field msUntilDue fun(willPoll: boolean): number
---@field poll fun() runs the callbacks that are ready, and never blocks

---@param poller microtask.Poller
---@param descriptor integer readable when `poll` has something to do
function polling.setPoller(poller, descriptor) end

---@param makePoller fun() called by the loop once `package.loaded.luv` is there
function polling.onLuvLoaded(makePoller) end

---@param hasWaits boolean they keep the loop alive while another thread holds a remote
function polling.setHasWaits(hasWaits) end

---@param addWaits fun(list: microtask.Waiting[], root: microtask.CancelScope?)
function polling.setWaitLister(addWaits) end

--- Tells the runtime that no running call will go on. It also counts now the work that the closing
--- state reports as left, so that the library's own clean-up adds nothing to that.
function polling.beginClosing() end

--- What `Realm.new` is built on.
---@class microtask.core.realms
local realms = {}

---@param name string
---@param queue microtask.Queue
---@param env table
---@param timeLimitMs? number
---@return microtask.Realm
function realms.newRealm(name, queue, env, timeLimitMs) end

--- Gives a new realm its limit. If `start` allocates more than that, it raises a MemoryError.
---@param realm microtask.Realm
---@param limitBytes number
---@param start function
function realms.startWithMemoryLimit(realm, limitBytes, start) end

--- `realm:load`, with another `_ENV`.
---@param realm microtask.Realm
---@param source string
---@param name string?
---@param env any
---@return function? chunk, string? message
function realms.loadWithEnv(realm, source, name, env) end

--- What promise hooks, the tracer and `dump` are built on.
---@class microtask.core.observer
local observer = {}

--- Listens to a promise hook, or to the tracer's steps. A step is one of:
---   "queued", "job" or "skipped", job, kind, source, realm, queue, size, capacity, purpose, the
---     call or promise that it works for, the promise that it adopts;  "jobEnd"
---     The purpose is "resume" for a call, "wake" for the top level, or "call" for a handler.
---   "checkpoint", "checkpointEnd" or "terminated", queue
---   "scheduled", "unscheduled" or "task", handle, kind, source, delay, words for its Clock,
---     purpose, subject;  "taskEnd"
---     The purpose is "fulfil" a promise, "serve" an object of a driver's, or "call" the program.
---   "waits", "send"|"receive"|"acquire"|"io"|a combinator's name, promise, its Wait or its list
---   "promise", "made"|"settled", promise, the one that it is made from
---   "compiled", a realm's chunk, its text
---   "failed", the kind of report, its text, whether a listener hears it, its failure and causes,
---     how many bytes of the text are the message
---   "await", source, promise;  "woken" or "stuck", source: an await of the top level's
---   "loop" or "loopEnd", source: the top level runs the loop
---   "start", "suspend", "resume" or "end", call, source, the promise that it awaits, realm, the
---     promise that stands for its work, and whether that is a "scope", "group" or "generator"
---   "cancel", call, nil, reason, source
--- Sources and reports are marked, as `push_chunk_name` describes.
---@param event "init"|"settled"|"before"|"after"|"step"
---@param listener function
---@return fun() remove
function observer.observe(event, listener) end

---@class microtask.WaitingCall
---@field traceback string
---@field waitsFor string such as "a timer"
---@field name string? the innermost that it carries
---@field outerName string? the outermost, if that is another
---@field waitedMs number?
---@field awaited microtask.Promise? while that is pending
---@field call any its promise or its generator, while `awaited` is pending
---@field scope microtask.CancelScope?

---@param isMarked? boolean
---@return microtask.WaitingCall[]
function observer.waitingCalls(isMarked) end

--- Gives nothing unless the top level awaits a promise that is pending. The source is marked.
---@return microtask.Promise? awaited, string? source, string? waitsFor
function observer.topLevelWait() end

--- Has the tracer hear a step of the library's own.
---@param step string
function observer.tell(step, ...) end

--- Gives a function that is like `fn`, in its errors too, and first shows its arguments.
---@param listener function
---@param fn function
---@return function
function observer.tap(listener, fn) end

--- `callerSource`, or for a rejected promise the line that raised, as the tracer needs it.
---@param rejected? microtask.Promise
---@return string?
function observer.markedSource(rejected) end

--- Where the outermost of the program's functions that a suspended call is in begins, marked.
---@param call any its promise or its generator
---@return string?
function observer.functionOf(call) end

--- As `status`, but with no effect, nothing for a pending promise, and at most four values.
---@param promise microtask.Promise
---@return string? state, any ...
function observer.peek(promise) end

--- What a rejected promise holds, which is the same value as in the step "failed".
---@param rejected microtask.Promise
---@return any failure
function observer.failureOf(rejected) end

---@return number? ms of the program's clock, if that is virtual
function observer.virtualNow() end

---@class microtask.ScopeFacts
---@field parent microtask.CancelScope?
---@field timeoutMs number?

---@param scope microtask.CancelScope
---@return microtask.ScopeFacts
function observer.scopeFacts(scope) end

--- The innermost name that a promise carries, or without one, that of the running code.
---@param promise? any what is no promise has no name
---@return string? name one line of UTF-8
---@return any label equal for all the work of one `named` call or request. Hold it only weakly.
function observer.nameOf(promise) end

--- For code that runs other code and watches over it: the test helpers and the command.
---@class microtask.core.runner
local runner = {}

---@param isVirtual boolean
---@param silenceMs? number how long open I/O may be silent before time jumps
---@return boolean wasVirtual
function runner.setVirtualTime(isVirtual, silenceMs) end

---@param ms number
function runner.advance(ms) end

--- Drains without beginning a turn.
---@param endsTurn boolean whether to finish a turn that is paused
function runner.drain(endsTurn) end

--- From that much real time on, running the loop raises a TimeoutError.
---@param ms number?
function runner.setTimeLimit(ms) end

--- Sets what hears of an error that a `pcall` could hide: the time limit's, or one that the loop
--- raises under a top-level await. If it answers true, the await goes on. With any other true value
--- it goes on too, and then raises that value.
---@param watcher (fun(reason: any, kind: "await"|"timeLimit"): any)?
function runner.setWatcher(watcher) end

--- A root scope is one that programs do not see, and that `shield` and `detach` do not leave.
---@return microtask.CancelScope
function runner.newRootScope() end

---@param scope microtask.CancelScope? nil for none
---@param fn function
---@return any ...
function runner.callInScope(scope, fn, ...) end

---@param root microtask.CancelScope
---@return microtask.Waiting[]
function runner.inspectScope(root) end

---@param root microtask.CancelScope
function runner.cancelTasks(root) end

--- Gives up on the calls of a cancelled root scope that would not unwind.
---@param root microtask.CancelScope
function runner.dropCalls(root) end

--- A loop that never waits, which the explorer takes through each phase. See `loop/steering.h`.
---@class microtask.core.steering
local steering = {}

--- Ends the current turn, parks the tasks that wait, and makes time virtual. Top level only.
function steering.begin() end

function steering.finish() end

--- Drops the timers, immediates and frames of the last run, and sets the clock.
---@param now number
function steering.restart(now) end

--- Goes on to the next phase that has a task, or to the I/O phase if that is first.
---@return boolean isIo
function steering.nextPhase() end

---@return boolean hasWork a job, a report, or a task of this phase is waiting
function steering.hasWork() end

---@param isSingle boolean only the next job or task
function steering.runBatch(isSingle) end

--- Has `runBatch` return after the job or task that is running.
function steering.pause() end

--- Adds a task to this phase.
---@param fn function
function steering.complete(fn) end

---@param now number
---@return number delays the sum of those of the timers that are then due
function steering.jump(now) end

---@return number due of the next task: `-math.huge` for now, `math.huge` for never
---@return boolean hasTimers
---@return integer serial that no timer so far exceeds
---@return boolean hasIo an inbox has begun to expect something
function steering.look() end

---@return boolean isAlive a task that is not parked keeps the loop alive
function steering.isAlive() end

---@return boolean hasRealTimers the run has set a referenced timer on the real clock
function steering.hasRealTimers() end

---@param serial integer
---@return number deadline the first among the timers up to that serial, or `math.huge`
function steering.firstDeadline(serial) end

---@param scope microtask.CancelScope
---@return boolean
function steering.hasMembers(scope) end

--- What the `microtask` command needs.
---@class microtask.core.command
local command = {}

--- Turns off the message about work that is left when the state closes.
function command.closeQuietly() end

--- Gives the state our allocator, which is quicker, and gives memory back after a peak.
function command.installAllocator() end

--- A scope that programs do not see, although `shield` and `detach` leave it.
---@return microtask.CancelScope scope, microtask.Promise promise
function command.newHiddenScope() end

--- Cancels the ticks, timers, immediates and frames that were set inside any scope.
function command.cancelCallbacks() end

---@return boolean hasShields some `shield` has yet to end
function command.hasShields() end

--- Calls a function without stopping top-level `await` from working in it.
---@param fn function
---@return boolean ok, any ... its results, or else the reason and then its traceback
function command.protect(fn, ...) end

--- Has SIGINT, SIGTERM, SIGHUP, SIGQUIT and a closed output (SIGPIPE) call the listener. Code that
--- is spinning then raises what it returns, unless that is nil.
---@param listener fun(signal: string): any
function command.onSignal(listener) end

--- Calls the listener for the signals that have come since the loop last looked.
function command.checkSignals() end

--- Has this state answer another's `takeRollCall`, on stderr.
---@param ifSilent string is written if it does not answer in time
---@param answer fun(traceback: string?): string is given the frames of the code that is running
function command.joinRollCall(ifSilent, answer) end

--- Has every state that has joined answer, and blocks for half a second at most.
function command.takeRollCall() end

--- `os.execute`, but the process does not ignore Ctrl-C while it waits.
---@param line? string
---@return boolean? ok, string? how, integer? code
function command.execute(line) end

--- Flushes the C library's streams, and ends the process without its exit handlers.
---@param status integer
function command.exitAtOnce(status) end

--- From here on, a signal that asks for a stop ends the process.
---@return boolean mayRaise false inside a callback of luv's
function command.beginExit() end

--- Whether a write to standard output has failed, for another cause than a reader that has left.
---@return boolean
function command.outputIsLost() end

---@param path string
---@param other string
---@return boolean
function command.isSameFile(path, other) end

---@param path string
---@return string? absolute with no links in it, if there is such a file
function command.realPath(path) end

---@return boolean
function command.inputIsTerminal() end

--- Sleeps until standard input is ready, or the loop has something to do.
---@param ms number
---@return boolean isReady
function command.waitForInput(ms) end

--- What `microtask.profile` is built on.
local profiler = {}

--- One level of a stack that has been sampled.
---@class microtask.ProfileBranch
---@field parent integer its index, or 0 for the root
---@field kind string see `PlaceKind` in csrc/core/debug/call_tree.h
---@field text string? a name, or a Lua function's chunk
---@field line integer for a Lua function, its first
---@field called string? what a caller knows the Lua function as
---@field earlierMs number of its samples that have left the timeline

---@param intervalMs number
---@param limit number of the timeline's samples
---@return userdata? handle, string? problem
function profiler.start(intervalMs, limit) end

---@param handle userdata
function profiler.stop(handle) end

---@param handle userdata
---@return microtask.ProfileBranch[] branches each after its parent
---@return number[] timeline for each sample: its branch, its thread (0 for this one), and its ms
function profiler.read(handle) end

---@return integer id that stands for this state
function profiler.id() end

--- Has the profiles of another state take this one's samples too.
---@param makerId integer|string
---@param name string
function profiler.join(makerId, name) end

return {
  public = public,
  modules = modules,
  driver = driver,
  polling = polling,
  realms = realms,
  observer = observer,
  profiler = profiler,
  runner = runner,
  steering = steering,
  command = command,
  coroutine = coroutine,
}
