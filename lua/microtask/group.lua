-- `group`: a scope that waits for its children, and cancels them all when one fails.

require "microtask.claim"()
local check = require "microtask.check"
local core = require "microtask.core"

---@class microtask.Group
---@field package scope microtask.CancelScope
---@field package running integer the body and the children
---@field package body microtask.Promise?
---@field package failed microtask.Promise? the first to fail
---@field package cutShort microtask.Promise? the first that a cancellation stopped
---@field package wasCancelledByHand boolean
---@field package onEnded fun()
local Group = {}
local groupMeta = { __name = "Group", __index = Group }

--- Children that an outer cancellation stopped have not done their work, whatever the body says.
---@param self microtask.Group
local function countEnded(self)
  self.running = self.running - 1
  if self.running == 0 then
    local cutShort = not self.wasCancelledByHand and self.cutShort
    self.scope:finish(self.failed or cutShort or assert(self.body))
  end
end

---@param self microtask.Group
---@param child microtask.Promise
---@param reason any
local function noteFailure(self, child, reason)
  local isCancelled, cancellation = self.scope:isCancelled()
  if isCancelled and rawequal(reason, cancellation) then
    self.cutShort = self.cutShort or child
  elseif self.failed then
    core.reportSuppressed(child)
  else
    self.failed = child
    self.scope:cancel(reason)
  end
end

---@param self microtask.Group
---@param child microtask.Promise
---@return microtask.Promise child
local function watch(self, child)
  self.running = self.running + 1
  child:andThen(
    self.onEnded,
    core.essential(function(reason)
      noteFailure(self, child, reason)
      countEnded(self)
    end)
  )
  return child
end

---@param fn function
---@param ... any
---@return microtask.Promise
function Group:spawn(fn, ...)
  check.self("spawn", self, groupMeta)
  check.callable("spawn", 1, fn)
  if self.running == 0 then
    error("cannot spawn into a group that has ended", 2)
  end
  return watch(self, self.scope:spawn(fn, ...))
end

---@param reason? any an AbortError if absent
function Group:cancel(reason)
  check.self("cancel", self, groupMeta)
  if not self.scope:isCancelled() then
    self.wasCancelledByHand = true
    self.scope:cancel(reason)
  end
end

---@param body fun(g: microtask.Group): ...
---@return microtask.Promise
local function group(body)
  check.callable("group", 1, body)
  local scope, promise = core.CancelScope.new()
  local self = setmetatable({ scope = scope, running = 1, wasCancelledByHand = false }, groupMeta)
  self.onEnded = core.essential(function()
    countEnded(self)
  end)
  -- The count starts at one so that the group cannot end before its body has been watched.
  self.body = watch(self, scope:spawn(body, self))
  countEnded(self)
  return promise
end

return group
