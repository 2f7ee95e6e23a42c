-- An async runtime with JavaScript's promise and microtask model. This file lists what is public.

require "microtask.claim"()
local core = require "microtask.core"

-- busted forgets modules between files. The runtime stays, so its types must stay too.
if core.shared.module then
  return core.shared.module
end

core.onLuvLoaded(function()
  require "microtask.poller"
end)

local Realm = require "microtask.realm"
local abort = require "microtask.abort"
local each = require "microtask.each"
local map = require "microtask.map"
local promiseHooks = require "microtask.hooks"
local retry = require "microtask.retry"
local weak = require "microtask.weak"

---@class microtask
local microtask = {
  version = core.version,

  queueMicrotask = core.queueMicrotask,
  Promise = core.Promise,

  async = core.async,
  spawn = core.spawn,
  await = core.await,
  asyncGenerator = core.asyncGenerator,
  yield = core.yield,
  each = each,
  AsyncLocal = core.AsyncLocal,
  traceback = core.traceback,

  Queue = core.Queue,
  defaultQueue = core.defaultQueue,
  Realm = Realm,
  mainRealm = core.mainRealm,
  currentRealm = core.currentRealm,
  WeakRef = weak.WeakRef,
  FinalizationRegistry = weak.FinalizationRegistry,
  promiseHooks = promiseHooks,

  run = core.run,
  step = core.step,
  nextTick = core.nextTick,
  setImmediate = core.setImmediate,
  setTimeout = core.setTimeout,
  setInterval = core.setInterval,
  requestAnimationFrame = core.requestAnimationFrame,
  clearImmediate = core.clearImmediate,
  clearTimeout = core.clearTimeout,
  clearInterval = core.clearInterval,
  cancelAnimationFrame = core.cancelAnimationFrame,
  sleep = core.sleep,
  nextTurn = core.nextTurn,
  yieldAfter = core.yieldAfter,
  now = core.now,
  configure = core.configure,
  on = core.on,
  inspect = core.inspect,
  loopStats = core.loopStats,

  group = core.group,
  timeout = core.timeout,
  AbortController = abort.AbortController,
  withSignal = abort.withSignal,
  currentSignal = abort.currentSignal,
  isCancellation = abort.isCancellation,
  shield = core.shield,
  detach = core.detach,
  map = map,
  retry = retry,
  Channel = core.Channel,
  Semaphore = core.Semaphore,

  cancellable = core.cancellable,
  CancelScope = core.CancelScope,
  isCancelled = core.isCancelled,
  reportSuppressed = core.reportSuppressed,
  newError = core.newError,
}

core.shared.module = microtask
return microtask
