---@meta
-- The public calls that are written in C, for editors and the type checker. `docs/reference/` has
-- their rules.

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

--- `T` is its first value. The language server can follow a type parameter only through the values
--- of a table, so this claims a key `true` that no promise really has.
---@class microtask.Promise<T>: {[true]: T}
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
---@nodiscard
function public.Promise.new(executor) end

---@return microtask.Promise
---@nodiscard
function public.Promise.resolve(...) end

---@param reason any
---@return microtask.Promise
---@nodiscard
function public.Promise.reject(reason) end

---@param fn function
---@return microtask.Promise
---@nodiscard
function public.Promise.try(fn, ...) end

---@param value any
---@return boolean
function public.Promise.is(value) end

---@return microtask.Promise promise, fun(...) resolve, fun(reason: any) reject
---@nodiscard
function public.Promise.withResolvers() end

---@class microtask.Settlement
---@field status "fulfilled"|"rejected"
---@field value any
---@field reason any

---@param list any[]
---@return microtask.Promise<any[]>
---@nodiscard
function public.Promise.all(list) end

---@param list any[]
---@return microtask.Promise<microtask.Settlement[]>
---@nodiscard
function public.Promise.allSettled(list) end

---@param list any[]
---@return microtask.Promise
---@nodiscard
function public.Promise.any(list) end

---@param list any[]
---@return microtask.Promise
---@nodiscard
function public.Promise.race(list) end

---@param fn function
function public.queueMicrotask(fn) end

-- Async functions

---@param fn function
function public.async(fn)
  -- Only a function, and not the type of one, can be marked so.
  ---@return microtask.Promise
  ---@nodiscard
  return function(...) end
end

---@generic T
---@param fn fun(...): T?
---@return microtask.Promise<T>
function public.spawn(fn, ...) end

--- As `spawn`, with a name that the call and all the work that it starts carry.
---@generic T
---@param name string
---@param fn fun(...): T?
---@return microtask.Promise<T>
function public.named(name, fn, ...) end

--- Gives a promise's values, or raises its reason.
---@generic T
---@param promise? microtask.Promise<T>|any
---@return T, any ...
function public.await(promise, ...) end

---@alias microtask.Yielded {value: any, done: boolean}

---@class microtask.Generator
local Generator = {}

---@param value? any
---@return microtask.Promise<microtask.Yielded>
---@nodiscard
function Generator:next(value) end

---@param reason any
---@return microtask.Promise<microtask.Yielded>
---@nodiscard
function Generator:throw(reason) end

---@param value? any
---@return microtask.Promise<microtask.Yielded>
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

--- `debug.sethook` for the main thread and every async call. With no arguments, removes the hook.
---@param hook? fun(event: string, line: integer?)
---@param mask? string any of "c", "r" and "l"
---@param count? integer
function public.setHook(hook, mask, count) end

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

-- Clocks

---@class microtask.Clock
local Clock = {}

---@return number ms
function Clock:now() end

---@param rate number 0 pauses it
function Clock:setRate(rate) end

--- Moves it on at once. The timers that are then due run in the next turn.
---@param ms number
function Clock:advance(ms) end

--- `now`, `sleep`, the timers, `timeout` and `retry` follow the clock in all that `fn` starts.
---@param fn function
---@return any ...
function Clock:run(fn, ...) end

public.Clock = {}

--- It begins at 0, and runs `rate` times as fast as the current clock.
---@param options? {rate: number?}
---@return microtask.Clock
function public.Clock.new(options) end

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

---@class microtask.RealmStats
---@field timeMs number
---@field bytes integer? only for a realm with a memory limit
---@field calls integer
---@field timers integer

---@return microtask.RealmStats
function Realm:stats() end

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
---@nodiscard
function public.sleep(ms) end

---@return microtask.Promise
---@nodiscard
function public.nextTurn() end

---@param ms number
---@return microtask.Promise
---@nodiscard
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

--- What a `longTask` listener gets.
---@class microtask.LongTask
---@field durationMs number
---@field source string? "file:line"
---@field realm microtask.Realm?
---@field name string?
---@field traceback string?

---@param event microtask.Event
---@param listener function
---@return fun() remove
function public.on(event, listener) end

---@class microtask.Waiting
---@field kind string "async", "timer", "immediate", "frame" or "io"
---@field traceback string
---@field name string? the innermost that it carries
---@field outerName string? the outermost, if that is another
---@field waitedMs number? for a call that awaits a pending promise
---@field isPaused true? for a timer of a paused clock

---@return microtask.Waiting[]
function public.inspect() end

---@return {turns: integer, longTasks: integer, droppedFrames: integer, maxLagMs: number}
function public.loopStats() end

-- Cancellation

---@class microtask.Group
local Group = {}

---@generic T
---@param fn fun(...): T?
---@return microtask.Promise<T>
function Group:spawn(fn, ...) end

---@param reason? any an AbortError if absent
function Group:cancel(reason) end

---@param body fun(g: microtask.Group): ...
---@return microtask.Promise
---@nodiscard
function public.group(body) end

---@generic T
---@param ms number
---@param fn fun(...): microtask.Promise<T>|any
---@return microtask.Promise<T>
---@nodiscard
function public.timeout(ms, fn, ...) end

---@class microtask.CancelScope
local CancelScope = {}

---@generic T
---@param fn fun(...): T?
---@return microtask.Promise<T>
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
---@nodiscard
function public.cancellable(start) end

---@generic T
---@param fn fun(...): microtask.Promise<T>|any
---@return microtask.Promise<T>
---@nodiscard
function public.shield(fn, ...) end

---@generic T
---@param fn fun(...): microtask.Promise<T>|any
---@return microtask.Promise<T>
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
---@nodiscard
function Channel:send(message) end

--- Cancelling it takes no message.
---@return microtask.Promise
---@nodiscard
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
---@nodiscard
function public.Channel.select(channels) end

---@class microtask.Permit
local Permit = {}

function Permit:close() end

---@class microtask.Semaphore
local Semaphore = {}

--- Cancelling it gives up its place in the line.
---@return microtask.Promise<microtask.Permit>
---@nodiscard
function Semaphore:acquire() end

public.Semaphore = {}

---@param permits number
---@return microtask.Semaphore
function public.Semaphore.new(permits) end

return public
