---@meta microtask.core
-- The C module, for the type checker and for editors. `docs/reference.md` has the public calls'
-- rules; the calls under "Support" serve the library's own modules and may change.

---@class microtask.core
---@field version string
---@field defaultQueue microtask.Queue
---@field mainRealm microtask.Realm
---@field shared table<string, any> state of Lua modules that must outlive a reload
local core = {}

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

core.Promise = {}

---@param executor fun(resolve: fun(...), reject: fun(reason: any))
---@return microtask.Promise
function core.Promise.new(executor) end

---@return microtask.Promise
function core.Promise.resolve(...) end

---@param reason any
---@return microtask.Promise
function core.Promise.reject(reason) end

---@param fn function
---@return microtask.Promise
function core.Promise.try(fn, ...) end

---@param value any
---@return boolean
function core.Promise.is(value) end

---@return microtask.Promise promise, fun(...) resolve, fun(reason: any) reject
function core.Promise.withResolvers() end

---@param list any[]
---@return microtask.Promise
function core.Promise.all(list) end

---@param list any[]
---@return microtask.Promise
function core.Promise.allSettled(list) end

---@param list any[]
---@return microtask.Promise
function core.Promise.any(list) end

---@param list any[]
---@return microtask.Promise
function core.Promise.race(list) end

---@param fn function
function core.queueMicrotask(fn) end

-- Async functions

---@param fn function
---@return fun(...): microtask.Promise
function core.async(fn) end

---@param fn function
---@return microtask.Promise
function core.spawn(fn, ...) end

---@return any ...
function core.await(...) end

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
function core.asyncGenerator(fn) end

---@param value any
---@return any sent
function core.yield(value) end

---@param message? any
---@return any
function core.traceback(message) end

---@class microtask.AsyncLocal
local AsyncLocal = {}

---@return any
function AsyncLocal:get() end

---@param value any
---@param fn function
---@return any ...
function AsyncLocal:run(value, fn, ...) end

core.AsyncLocal = {}

---@param default? any
---@return microtask.AsyncLocal
function core.AsyncLocal.new(default) end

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

core.Queue = {}

---@param options? {policy: microtask.Policy?}
---@return microtask.Queue
function core.Queue.new(options) end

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
function core.currentRealm() end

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
function core.run(fn, ...) end

---@param budgetMs? number
---@return number? ms
function core.step(budgetMs) end

---@param fn function
function core.nextTick(fn, ...) end

---@param fn function
---@return microtask.Handle
function core.setImmediate(fn, ...) end

---@param fn function
---@param ms? number
---@return microtask.Handle
function core.setTimeout(fn, ms, ...) end

---@param fn function
---@param ms? number
---@return microtask.Handle
function core.setInterval(fn, ms, ...) end

---@param fn fun(timeMs: number)
---@return microtask.Handle
function core.requestAnimationFrame(fn) end

---@param handle microtask.Handle?
function core.clearTimeout(handle) end

---@param handle microtask.Handle?
function core.clearInterval(handle) end

---@param handle microtask.Handle?
function core.clearImmediate(handle) end

---@param handle microtask.Handle?
function core.cancelAnimationFrame(handle) end

---@param ms number
---@return microtask.Promise
function core.sleep(ms) end

---@return microtask.Promise
function core.nextTurn() end

---@param ms number
---@return microtask.Promise
function core.yieldAfter(ms) end

---@return number ms
function core.now() end

---@param settings {frameMs: number?, longTaskMs: number?, starvationJobs: number?}
function core.configure(settings) end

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
function core.on(event, listener) end

---@class microtask.Waiting
---@field kind string "async", "timer", "immediate", "frame" or "io"
---@field traceback string

---@return microtask.Waiting[]
function core.inspect() end

---@return {turns: integer, longTasks: integer, droppedFrames: integer, maxLagMs: number}
function core.loopStats() end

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
function core.group(body) end

---@param ms number
---@param fn function
---@return microtask.Promise
function core.timeout(ms, fn, ...) end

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

core.CancelScope = {}

---@return microtask.CancelScope scope, microtask.Promise promise
function core.CancelScope.new() end

---@return microtask.CancelScope?
function core.CancelScope.current() end

---@param start fun(resolve: fun(...), reject: fun(reason: any)): ... may return `stop(reason)`
---@return microtask.Promise
function core.cancellable(start) end

---@param fn function
---@return microtask.Promise
function core.shield(fn, ...) end

---@param fn function
---@return microtask.Promise
function core.detach(fn, ...) end

---@return boolean isCancelled, any reason
function core.isCancelled() end

---@param rejected microtask.Promise
function core.reportSuppressed(rejected) end

---@param name string
---@param message string
---@return microtask.Error
function core.newError(name, message) end

-- Channels and semaphores

---@class microtask.Channel
local Channel = {}

--- Cancelling it withdraws the message.
---@param message any
---@return microtask.Promise
function Channel:send(message) end

--- Cancelling it takes no message.
---@return microtask.Promise
function Channel:receive() end

function Channel:close() end

core.Channel = {}

---@param capacity? number
---@return microtask.Channel
function core.Channel.new(capacity) end

---@param value any
---@return boolean
function core.Channel.is(value) end

--- Cancelling it takes no message.
---@param channels microtask.Channel[]
---@return microtask.Promise
function core.Channel.select(channels) end

---@class microtask.Permit
local Permit = {}

function Permit:close() end

---@class microtask.Semaphore
local Semaphore = {}

--- Cancelling it gives up its place in the line.
---@return microtask.Promise
function Semaphore:acquire() end

core.Semaphore = {}

---@param permits number
---@return microtask.Semaphore
function core.Semaphore.new(permits) end

-- Support

---@param name string
---@param queue microtask.Queue
---@param env table
---@param timeLimitMs? number
---@return microtask.Realm
function core.newRealm(name, queue, env, timeLimitMs) end

--- `realm:load`, with another `_ENV`.
---@param realm microtask.Realm
---@param source string
---@param name string?
---@param env any
---@return function? chunk, string? message
function core.loadWithEnv(realm, source, name, env) end

--- The length of a list by the combinators' rule.
---@param list any
---@return integer? length, string? problem
function core.listLength(list) end

--- Marks the calling module as the library's, which hides it from tracebacks.
function core.claim() end

--- A handler whose job runs even in a realm that is closed or has passed its time limit.
---@generic F: function
---@param handler F
---@return F
function core.essential(handler) end

---@return string? source "file:line" of the nearest frame that is the user's
function core.callerSource() end

--- Notes the line that began a promise's work, for a report that has none of the user's frames.
---@param promise microtask.Promise
---@param site? string by default, `callerSource()`
---@return microtask.Promise promise
function core.noteSite(promise, site) end

--- Keeps an object alive until a checkpoint ends.
---@param object any
function core.keep(object) end

--- Listens to a promise hook, or to the tracer's steps. A step is one of:
---   "queued", "job" or "skipped", job, kind, source, realm, queue, size, capacity;  "jobEnd"
---   "checkpoint", "checkpointEnd" or "terminated", queue
---   "scheduled", "unscheduled" or "task", handle, kind, source, delay;  "taskEnd"
---   "compiled", a realm's chunk, its text
---   "start", "suspend", "resume", "cancel" or "end", call, source
---@param event "init"|"settled"|"before"|"after"|"step"
---@param listener function
---@return fun() remove
function core.observe(event, listener) end

---@return fun(fn: function, ...): any call calls in the realm, scope and locals of now
function core.captureContext() end

--- Queues a task for the loop's I/O phase.
---@param fn function
---@return microtask.Handle
function core.queueCompletion(fn, ...) end

---@param isVirtual boolean
---@return boolean wasVirtual
function core.setVirtualTime(isVirtual) end

---@param ms number
function core.advance(ms) end

--- Drains without beginning a turn.
---@param endsTurn boolean whether to finish a turn that is paused
function core.drain(endsTurn) end

---@return number ms
function core.realNow() end

--- From that much real time on, running the loop raises a TimeoutError.
---@param ms number?
function core.setTimeLimit(ms) end

--- A root scope is one that programs do not see, and that `shield` and `detach` do not leave.
---@return microtask.CancelScope
function core.newRootScope() end

---@return microtask.CancelScope?
function core.rootScope() end

---@param scope microtask.CancelScope? nil for none
---@param fn function
---@return any ...
function core.callInScope(scope, fn, ...) end

---@param root microtask.CancelScope
---@return microtask.Waiting[]
function core.inspectScope(root) end

---@param root microtask.CancelScope
function core.cancelTasks(root) end

--- Gives up on the calls of a cancelled root scope that would not unwind.
---@param root microtask.CancelScope
function core.dropCalls(root) end

---@class microtask.Poller
---@field isAlive fun(): boolean
---@field msUntilDue fun(): number
---@field poll fun() runs the callbacks that are ready, and never blocks
---@field inspect fun(list: microtask.Waiting[], root: microtask.CancelScope?)

---@param poller microtask.Poller
---@param descriptor integer readable when `poll` has something to do
function core.setPoller(poller, descriptor) end

---@param makePoller fun() called by the loop once `package.loaded.luv` is there
function core.onLuvLoaded(makePoller) end

-- The command

--- Turns off the message about work that is left when the state closes.
function core.closeQuietly() end

--- A scope that programs do not see, although `shield` and `detach` leave it.
---@return microtask.CancelScope scope, microtask.Promise promise
function core.newHiddenScope() end

--- Cancels the ticks, timers, immediates and frames that were set inside any scope.
function core.cancelCallbacks() end

--- Calls a function without stopping top-level `await` from working in it.
---@param fn function
---@return boolean ok, any ... its results, or else the reason and then its traceback
function core.protect(fn, ...) end

--- Has the next Ctrl-C call the listener. Code that is spinning then raises what it returns.
---@param listener fun(): any
function core.onInterrupt(listener) end

---@return boolean
function core.inputIsTerminal() end

--- Sleeps until standard input is ready, or the loop has something to do.
---@param ms number
---@return boolean isReady
function core.waitForInput(ms) end

return core
