---@meta _
-- The globals of a script under the command, and of a realm. Plain Lua does not have them.

local public = require "microtask.types.public"

Promise = public.Promise
async = public.async
await = public.await
spawn = public.spawn
queueMicrotask = public.queueMicrotask
sleep = public.sleep
nextTick = public.nextTick
setTimeout = public.setTimeout
setInterval = public.setInterval
setImmediate = public.setImmediate
requestAnimationFrame = public.requestAnimationFrame
clearTimeout = public.clearTimeout
clearInterval = public.clearInterval
clearImmediate = public.clearImmediate
cancelAnimationFrame = public.cancelAnimationFrame
