---@meta microtask.core
-- The C module, for the type checker and for editors. `docs/reference.md` has the public calls'
-- rules; its other parts serve the library's own modules and may change.

---@class microtask.core.public
---@field version string
---@field defaultQueue microtask.Queue
---@field mainRealm microtask.Realm
local public = {}

---@class microtask.Error
---@field name string
---@field message string
---@field [string] any

-- Promises

---@class microtask.Promise
local Promise = {}

---@param onFulfilled? function
---@param onRejected? fun(reason: any): ...
---@return microtask.Promise
function Promise:andThen(onFulfilled, onRejected) end

---@param onRejected? fun(reason: any): ...
---@return microtask.Promise
function Promise:catch(onRejected) end

---@param onSettled? fun(): ...
---@return microtask.Promise
function Promise:finally(onSettled) end

---@return "pending"|"fulfilled"|"rejected" status, any ...
function Promise:status() end

---@return string
function Promise:traceback() end

public.Promise = {}

---@param executor fun(resolve: fun(...), reject: fun(reason: any))
---@return microtask.Promise
function public.Promise.new(executor) end

---@return microtask.Promise
function public.Promise.resolve(...) end

---@param reason any
---@return microtask.Promise
function public.Promise.reject(reason) end

---@param fn function
---@return microtask.Promise
function public.Promise.try(fn, ...) end

---@param value any
---@return boolean
function public.Promise.is(value) end

---@return microtask.Promise promise, fun(...) resolve, fun(reason: any) reject
function public.Promise.withResolvers() end

---@param list any[]
---@return microtask.Promise
function public.Promise.all(list) end

---@param list any[]
---@return microtask.Promise
function public.Promise.allSettled(list) end

---@param list any[]
---@return microtask.Promise
function public.Promise.any(list) end

---@param list any[]
---@return microtask.Promise
function public.Promise.race(list) end

---@param fn function
function public.queueMicrotask(fn) end

-- Async functions

---@param fn function
---@return fun(...): microtask.Promise
function public.async(fn) end

---@param fn function
---@return microtask.Promise
function public.spawn(fn, ...) end

---@return any ...
function public.await(...) end

---@class microtask.Generator
local Generator = {}

---@param value? any
---@return microtask.Promise
function Generator:next(value) end

---@param reason any
---@return microtask.Promise
function Generator:throw(reason) end

---@param value? any
---@return microtask.Promise
function Generator:close(value) end

---@param fn function
---@return fun(...): microtask.Generator
function public.asyncGenerator(fn) end

---@param value any
---@return any sent
function public.yield(value) end

---@param message? any
---@return any
function public.traceback(message) end

---@class microtask.AsyncLocal
local AsyncLocal = {}

---@return any
function AsyncLocal:get() end

---@param value any
---@param fn function
---@return any ...
function AsyncLocal:run(value, fn, ...) end

public.AsyncLocal = {}

---@param default? any
---@return microtask.AsyncLocal
function public.AsyncLocal.new(default) end

-- Queues and realms

---@alias microtask.Policy "auto"|"explicit"|"scoped"

---@class microtask.Guard
local Guard = {}

function Guard:close() end

---@class microtask.Queue
local Queue = {}

---@return microtask.Policy
function Queue:policy() end

---@param policy microtask.Policy
function Queue:setPolicy(policy) end

---@param fn function
function Queue:enqueue(fn) end

---@return integer jobs
function Queue:checkpoint() end

---@return boolean
function Queue:runOne() end

---@param options? {run: boolean?}
---@return microtask.Guard
function Queue:scope(options) end

---@return microtask.Guard
function Queue:suppress() end

---@param fn fun(queue: microtask.Queue)
---@return fun() remove
function Queue:onCompleted(fn) end

function Queue:terminate() end

---@return {size: integer, capacity: integer, finished: integer}
function Queue:stats() end

public.Queue = {}

---@param options? {policy: microtask.Policy?}
---@return microtask.Queue
function public.Queue.new(options) end

---@class microtask.Realm
---@field name string
---@field env table
local Realm = {}

---@param source string
---@param name? string
---@return any ...
function Realm:eval(source, name) end

---@param fn function
---@return any ...
function Realm:call(fn, ...) end

---@param source string
---@param name? string
---@return function? chunk, string? message
function Realm:load(source, name) end

---@param fn function
---@return function
function Realm:bind(fn) end

---@return microtask.Queue
function Realm:queue() end

---@param queue microtask.Queue
function Realm:setQueue(queue) end

function Realm:close() end

---@return microtask.Realm
function public.currentRealm() end

-- The loop

---@class microtask.Handle
local Handle = {}

function Handle:cancel() end

---@return microtask.Handle self
function Handle:ref() end

---@return microtask.Handle self
function Handle:unref() end

---@return microtask.Handle self
function Handle:refresh() end

---@param fn? function
---@return any ...
function public.run(fn, ...) end

---@param budgetMs? number
---@return number? ms
function public.step(budgetMs) end

---@param fn function
function public.nextTick(fn, ...) end

---@param fn function
---@return microtask.Handle
function public.setImmediate(fn, ...) end

---@param fn function
---@param ms? number
---@return microtask.Handle
function public.setTimeout(fn, ms, ...) end

---@param fn function
---@param ms? number
---@return microtask.Handle
function public.setInterval(fn, ms, ...) end

---@param fn fun(timeMs: number)
---@return microtask.Handle
function public.requestAnimationFrame(fn) end

---@param handle microtask.Handle?
function public.clearTimeout(handle) end

---@param handle microtask.Handle?
function public.clearInterval(handle) end

---@param handle microtask.Handle?
function public.clearImmediate(handle) end

---@param handle microtask.Handle?
function public.cancelAnimationFrame(handle) end

---@param ms number
---@return microtask.Promise
function public.sleep(ms) end

---@return microtask.Promise
function public.nextTurn() end

---@param ms number
---@return microtask.Promise
function public.yieldAfter(ms) end

---@return number ms
function public.now() end

---@param settings {frameMs: number?, longTaskMs: number?, starvationJobs: number?}
function public.configure(settings) end

---@alias microtask.Event
---| "uncaughtError"
---| "unhandledRejection"
---| "rejectionHandled"
---| "beforeExit"
---| "longTask"
---| "starvation"
---| "suppressedError"

---@param event microtask.Event
---@param listener function
---@return fun() remove
function public.on(event, listener) end

---@class microtask.Waiting
---@field kind string "async", "timer", "immediate", "frame" or "io"
---@field traceback string

---@return microtask.Waiting[]
function public.inspect() end

---@return {turns: integer, longTasks: integer, droppedFrames: integer, maxLagMs: number}
function public.loopStats() end

-- Cancellation

---@class microtask.Group
local Group = {}

---@param fn function
---@return microtask.Promise
function Group:spawn(fn, ...) end

---@param reason? any an AbortError if absent
function Group:cancel(reason) end

---@param body fun(g: microtask.Group): ...
---@return microtask.Promise
function public.group(body) end

---@param ms number
---@param fn function
---@return microtask.Promise
function public.timeout(ms, fn, ...) end

---@class microtask.CancelScope
local CancelScope = {}

---@param fn function
---@return microtask.Promise
function CancelScope:spawn(fn, ...) end

---@param result microtask.Promise
function CancelScope:finish(result) end

---@param reason? any
function CancelScope:cancel(reason) end

---@return boolean isCancelled, any reason
function CancelScope:isCancelled() end

---@param listener fun(reason: any)
---@return fun() remove
function CancelScope:onCancel(listener) end

public.CancelScope = {}

---@return microtask.CancelScope scope, microtask.Promise promise
function public.CancelScope.new() end

---@return microtask.CancelScope?
function public.CancelScope.current() end

---@param start fun(resolve: fun(...), reject: fun(reason: any)): ... may return `stop(reason)`
---@return microtask.Promise
function public.cancellable(start) end

---@param fn function
---@return microtask.Promise
function public.shield(fn, ...) end

---@param fn function
---@return microtask.Promise
function public.detach(fn, ...) end

---@return boolean isCancelled, any reason
function public.isCancelled() end

---@param rejected microtask.Promise
function public.reportSuppressed(rejected) end

---@param name string
---@param message string
---@return microtask.Error
function public.newError(name, message) end

-- Channels and semaphores

---@class microtask.Channel
---@operator len: integer
local Channel = {}

--- Cancelling it withdraws the message.
---@param message any
---@return microtask.Promise
function Channel:send(message) end

--- Cancelling it takes no message.
---@return microtask.Promise
function Channel:receive() end

---@param message any
---@return boolean isSent false if `send` would wait or reject
function Channel:trySend(message) end

---@return any message nil if there is none
function Channel:tryReceive() end

function Channel:close() end

public.Channel = {}

---@param capacity? number
---@return microtask.Channel
function public.Channel.new(capacity) end

---@param value any
---@return boolean
function public.Channel.is(value) end

--- Cancelling it takes no message.
---@param channels microtask.Channel[]
---@return microtask.Promise
function public.Channel.select(channels) end

---@class microtask.Permit
local Permit = {}

function Permit:close() end

---@class microtask.Semaphore
local Semaphore = {}

--- Cancelling it gives up its place in the line.
---@return microtask.Promise
function Semaphore:acquire() end

public.Semaphore = {}

---@param permits number
---@return microtask.Semaphore
function public.Semaphore.new(permits) end

--- What lets a Lua module be part of the library.
---@class microtask.core.modules
---@field shared table<string, any> state of Lua modules that must outlive a reload
local modules = {}

--- Marks the calling module as the library's, which hides it from tracebacks.
function modules.claim() end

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

--- Keeps an object alive until a checkpoint ends.
---@param object any
function driver.keep(object) end

---@param containsRejections? boolean with no listener, an unhandled one is then a suppressed error
---@return fun(fn: function, ...): any call calls in the realm, scope and locals of now
function driver.captureContext(containsRejections) end

--- Queues a task for the loop's I/O phase.
---@param fn function
---@return microtask.Handle
function driver.queueCompletion(fn, ...) end

--- Makes a completion that can be queued any number of times, at no cost in memory. It runs in the
--- realm, scope and locals of now.
---@param fn function
---@param argument any
---@return fun() queue does nothing while it is queued already
function driver.newCompletion(fn, argument) end

--- Calls `fn` as an async function, in a new scope that ends when it does.
---@param fn function
---@return microtask.Promise ended
function driver.spawnInScope(fn, ...) end

--- Whether an async call of it would go to a realm of its own.
---@param fn any
---@return boolean
function driver.hasRealm(fn) end

--- Wraps a listener, so that it runs in its own realm or else that of now, until that closes.
---@param fn function
---@return function
function driver.asListener(fn) end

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

---@return number ms
function driver.realNow() end

--- Holds one cancellable operation at a time, which keeps the loop alive.
---@class microtask.Inbox
local Inbox = {}

--- In a scope that is cancelled, the promise will reject and the inbox stays empty.
---@param kept any kept alive while the operation waits
---@return microtask.Promise? promise nil if another operation is waiting
function Inbox:expect(kept) end

--- Has a completion fulfil the operation. If that is cancelled first, `onCancel` gets the value.
---@param value any
---@return boolean isTaken
function Inbox:post(value) end

---@param ... any
function Inbox:resolve(...) end

---@param reason any
function Inbox:reject(reason) end

---@return microtask.Promise? promise of the operation that waits
---@return microtask.CancelScope? root its root scope
function Inbox:peek() end

---@param owner {onCancel: fun(self, value: any)}
---@return microtask.Inbox
function driver.newInbox(owner) end

--- How luv becomes the loop's poller.
---@class microtask.core.polling
local polling = {}

---@return microtask.CancelScope?
function polling.rootScope() end

---@class microtask.Poller
---@field isAlive fun(): boolean
---@field msUntilDue fun(): number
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

--- What `Realm.new` is built on.
---@class microtask.core.realms
local realms = {}

---@param name string
---@param queue microtask.Queue
---@param env table
---@param timeLimitMs? number
---@return microtask.Realm
function realms.newRealm(name, queue, env, timeLimitMs) end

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
---   "queued", "job" or "skipped", job, kind, source, realm, queue, size, capacity;  "jobEnd"
---   "checkpoint", "checkpointEnd" or "terminated", queue
---   "scheduled", "unscheduled" or "task", handle, kind, source, delay;  "taskEnd"
---   "compiled", a realm's chunk, its text
---   "failed", the kind of report, its text, whether it will be raised
---   "deadlock", source, what the top level waits for
---   "start", "suspend", "resume" or "end", call, source;  "cancel", call, nil, reason, source
--- Sources and reports are marked, as `push_chunk_name` describes.
---@param event "init"|"settled"|"before"|"after"|"step"
---@param listener function
---@return fun() remove
function observer.observe(event, listener) end

---@class microtask.WaitingCall
---@field traceback string
---@field waitsFor string such as "a timer"
---@field awaited microtask.Promise? while that is pending
---@field scope microtask.CancelScope?

---@param isMarked? boolean
---@return microtask.WaitingCall[]
function observer.waitingCalls(isMarked) end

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

---@class microtask.ScopeFacts
---@field parent microtask.CancelScope?
---@field timeoutMs number?

---@param scope microtask.CancelScope
---@return microtask.ScopeFacts
function observer.scopeFacts(scope) end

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

--- Has the state keep up to 1 MiB of the small blocks that it frees, for its next objects.
function command.cacheBlocks() end

--- A scope that programs do not see, although `shield` and `detach` leave it.
---@return microtask.CancelScope scope, microtask.Promise promise
function command.newHiddenScope() end

--- Cancels the ticks, timers, immediates and frames that were set inside any scope.
function command.cancelCallbacks() end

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

---@return boolean
function command.inputIsTerminal() end

--- Sleeps until standard input is ready, or the loop has something to do.
---@param ms number
---@return boolean isReady
function command.waitForInput(ms) end

return {
  public = public,
  modules = modules,
  driver = driver,
  polling = polling,
  realms = realms,
  observer = observer,
  runner = runner,
  steering = steering,
  command = command,
}
