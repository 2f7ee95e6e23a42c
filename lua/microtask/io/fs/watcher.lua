-- `fs.watch`: a source of changes, for `each`.

local lowlevel = require "microtask.lowlevel"
local microtask = require "microtask"
local trees = require "microtask.io.fs.trees"
local watchChanges = require "microtask.io.backend.changes"

local check = lowlevel.check

-- Past this many unread paths, a change is given as one to the watched folder itself.
local MAX_UNREAD = 65536

---@class microtask.Watcher: microtask.Wait
---@field package unread table<integer, string> from `first` to `last`
---@field package isUnread table<string, true>
---@field package first integer
---@field package last integer
---@field package hasEnded boolean? no more changes will be added
---@field package resolve function? of the `next` that waits
---@field package stop fun()
---@field package leaveScope fun()?
local Watcher = {}
local watcherMeta = { __name = "Watcher", __index = Watcher }

---@param self microtask.Watcher
local function withdraw(self)
  self.resolve = nil
  lowlevel.endWait(self)
end

--- A change stays unread until a `next` is fulfilled with it, so cancelling one loses none.
---@param self microtask.Watcher
local function deliver(self)
  local resolve, path = self.resolve, self.unread[self.first]
  if resolve and (path or self.hasEnded) then
    withdraw(self)
    if not path then
      return resolve { done = true }
    end
    self.unread[self.first], self.isUnread[path], self.first = nil, nil, self.first + 1
    resolve { value = { path = path }, done = false }
  end
end

---@return microtask.Promise<{value: {path: string}, done: boolean}> result
function Watcher:next(...)
  check.self("next", self, watcherMeta)
  check.noOptions("next", 1, ...)
  if self.resolve then
    error(self.what .. ": another 'next' is waiting; a watcher has one reader at a time", 2)
  end
  self.promise = microtask.cancellable(function(resolve)
    self.resolve = resolve
    lowlevel.beginWait(self)
    deliver(self)
    return function()
      withdraw(self)
    end
  end)
  return self.promise --[[@as microtask.Promise]]
end

function Watcher:close(...)
  check.self("close", self, watcherMeta)
  check.noOptions("close", 1, ...)
  self.hasEnded, self.unread = true, {}
  self.stop()
  deliver(self)
  if self.leaveScope then
    self.leaveScope()
  end
end

---@param self microtask.Watcher
function watcherMeta.__close(self)
  self:close()
end

---@param path string
---@return microtask.Watcher
return function(path)
  local self = setmetatable({ what = "watch " .. path, site = lowlevel.callSite() }, watcherMeta)
  self.unread, self.isUnread, self.first, self.last = {}, {}, 1, 0
  self.stop = watchChanges(path, function(name, isLast)
    local changed = name and self.last - self.first < MAX_UNREAD and trees.join(path, name) or path
    if not self.isUnread[changed] then
      self.last = self.last + 1
      self.unread[self.last], self.isUnread[changed] = changed, true
      lowlevel.queueCompletion(deliver, self)
    end
    if isLast then
      self.hasEnded = true
      self.stop()
    end
  end)
  self.leaveScope = lowlevel.joinScope(function()
    self:close()
  end)
  return self
end
