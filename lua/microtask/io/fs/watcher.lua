-- `fs.watch`: a source of changes, for `each`.

local errors = require "microtask.io.errors"
local lowlevel = require "microtask.lowlevel"
local trees = require "microtask.io.fs.trees"
local watchChanges = require "microtask.io.backend.changes"

local check = lowlevel.check

-- Past this many unread paths, a change is given as one to the watched folder itself.
local MAX_UNREAD = 65536
local ENDS_WITH_SCOPE = { endsWith = "scope" }

--- libuv's callback refers only to this, so that a watcher that is dropped can be collected.
---@class (private) microtask.Changes: microtask.Wait
---@field path string
---@field unread microtask.Fifo of tables with a `path`
---@field isUnread table<string, true>
---@field hasEnded boolean? no more will be added
---@field failure any
---@field inbox microtask.Inbox holds the `next` that waits
---@field stop fun()

---@class microtask.Watcher
---@field package changes microtask.Changes
local Watcher = {}
local watcherMeta = { __name = "Watcher", __index = Watcher, __close = lowlevel.close }

--- A change stays unread until a `next` is fulfilled with it, so one that is cancelled or abandoned
--- loses none.
---@param changes microtask.Changes
local function deliver(changes)
  local inbox = changes.inbox
  if changes.unread.count > 0 then
    local change = inbox:isWanted() and changes.unread:take()
    if change then
      changes.isUnread[change.path] = nil
      inbox:resolve { value = { path = change.path }, done = false }
    end
  elseif changes.failure then
    inbox:reject(changes.failure)
  elseif changes.hasEnded then
    inbox:resolve { done = true }
  end
end

---@param changes microtask.Changes
---@param name string? nil for the watched path itself
local function add(changes, name)
  local path = changes.path
  if name and changes.unread.count < MAX_UNREAD then
    path = trees.join(path, name)
  end
  if not changes.isUnread[path] then
    changes.unread:push { path = path }
    changes.isUnread[path] = true
    lowlevel.queueCompletion(deliver, changes)
  end
end

---@param changes microtask.Changes
---@param failure? any for the `next` that follows the last change
local function finish(changes, failure)
  changes.hasEnded, changes.failure = true, failure
  changes.stop()
end

---@param path string
---@return microtask.Changes
local function watch(path)
  local changes = { path = path, unread = lowlevel.newFifo(), isUnread = {} }
  changes.what, changes.onCancel, changes.onRejoin = "watch " .. path, errors.ignore, deliver
  changes.inbox = lowlevel.newInbox(changes)
  local function onChange(name, isLast)
    add(changes, name)
    if isLast then
      finish(changes)
    end
  end
  changes.stop = watchChanges(path, onChange, function(raised)
    finish(changes, errors.fromRaised(changes.what, raised))
    lowlevel.queueCompletion(deliver, changes)
  end)
  return changes
end

---@return microtask.Promise<{value: {path: string}, done: boolean}> result
---@nodiscard
function Watcher:next(...)
  check.self("next", self, watcherMeta)
  check.noOptions("next", 1, ...)
  local changes = self.changes
  local promise = changes.inbox:expect(self)
  if not promise then
    error(changes.what .. ": another 'next' is waiting; a watcher has one reader at a time", 2)
  end
  changes.site = lowlevel.callSite()
  lowlevel.noteSite(promise, changes.site)
  deliver(changes)
  return promise
end

function Watcher:close(...)
  check.self("close", self, watcherMeta)
  check.noOptions("close", 1, ...)
  lowlevel.close(self)
end

---@param self microtask.Watcher
local function close(self)
  local changes = self.changes
  finish(changes)
  changes.unread, changes.isUnread = lowlevel.newFifo(), {}
  deliver(changes)
end

---@param path string
---@return microtask.Watcher
return function(path)
  return lowlevel.own(setmetatable({ changes = watch(path) }, watcherMeta), close, ENDS_WITH_SCOPE)
end
