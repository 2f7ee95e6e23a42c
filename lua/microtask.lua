-- An async runtime with JavaScript's promise and microtask model. This file lists what is public.

local modules = require("microtask.core").modules
local polling = require("microtask.core").polling
local public = require("microtask.core").public

polling.onLuvLoaded(function()
  require "microtask.base.poller"
end)

local Realm = require "microtask.base.realm"
local abort = require "microtask.base.abort"
local dump = require "microtask.base.dump"
local each = require "microtask.base.each"
local map = require "microtask.base.map"
local promiseHooks = require "microtask.base.hooks"
local retry = require "microtask.base.retry"
local weak = require "microtask.base.weak"

local Pool = {}

--- Most programs have no pool, so its code is loaded with the first.
---@param options microtask.PoolOptions
---@return microtask.Pool
function Pool.new(options, ...)
  -- As a tail call, this leaves no frame for an argument's error to point at.
  return require("microtask.base.pool").new(options, ...)
end

---@class microtask
local microtask = {
  version = public.version,

  queueMicrotask = public.queueMicrotask,
  Promise = public.Promise,

  async = public.async,
  spawn = public.spawn,
  named = public.named,
  await = public.await,
  asyncGenerator = public.asyncGenerator,
  yield = public.yield,
  each = each,
  AsyncLocal = public.AsyncLocal,
  traceback = public.traceback,
  setHook = public.setHook,

  Queue = public.Queue,
  defaultQueue = public.defaultQueue,
  Realm = Realm,
  mainRealm = public.mainRealm,
  currentRealm = public.currentRealm,
  WeakRef = weak.WeakRef,
  FinalizationRegistry = weak.FinalizationRegistry,
  promiseHooks = promiseHooks,

  run = public.run,
  step = public.step,
  nextTick = public.nextTick,
  setImmediate = public.setImmediate,
  setTimeout = public.setTimeout,
  setInterval = public.setInterval,
  requestAnimationFrame = public.requestAnimationFrame,
  clearImmediate = public.clearImmediate,
  clearTimeout = public.clearTimeout,
  clearInterval = public.clearInterval,
  cancelAnimationFrame = public.cancelAnimationFrame,
  sleep = public.sleep,
  nextTurn = public.nextTurn,
  yieldAfter = public.yieldAfter,
  now = public.now,
  Clock = public.Clock,
  configure = public.configure,
  on = public.on,
  inspect = public.inspect,
  dump = dump,
  loopStats = public.loopStats,

  group = public.group,
  timeout = public.timeout,
  AbortController = abort.AbortController,
  withSignal = abort.withSignal,
  currentSignal = abort.currentSignal,
  isCancellation = abort.isCancellation,
  shield = public.shield,
  detach = public.detach,
  map = map,
  retry = retry,
  Channel = public.Channel,
  Semaphore = public.Semaphore,
  Pool = Pool,

  cancellable = public.cancellable,
  CancelScope = public.CancelScope,
  isCancelled = public.isCancelled,
  reportSuppressed = public.reportSuppressed,
  newError = public.newError,
}

-- The C API finds the public functions here.
modules.shared.module = microtask
return microtask
