-- The work outside the core, such as a read, that keeps the loop alive while it is in progress.

local check = require "microtask.base.check"
local driver = require("microtask.core").driver
local observer = require("microtask.core").observer
local polling = require("microtask.core").polling

local rootScope, setHasWaits = polling.rootScope, polling.setHasWaits

---@class microtask.Wait
---@field what string a verb and its subject, such as "read 127.0.0.1:80"
---@field site string? the "file:line" that opened or started it
---@field promise (microtask.Promise|false)? what it will settle
---@field isClosing boolean? it soon ends by itself, so a spec that leaves it has left nothing

--- Each wait, and the root scope that it belongs to, or else true.
---@type table<microtask.Wait, microtask.CancelScope|true>
local owners = {}
local count = 0

--- These wait whenever their inbox expects something.
---@type table<microtask.Wait, microtask.Inbox>
local inboxes = setmetatable({}, { __mode = "k" })

---@type fun(wait: microtask.Wait)?
local beginListener

local waits = {
  --- luv's callbacks are running, so a result must wait for a task.
  isPolling = false,
  --- What `dump` calls a promise that keeps no loop alive, and so is no wait of this list.
  ---@type table<microtask.Promise, string>
  descriptions = setmetatable({}, { __mode = "k" }),
}

---@param wait microtask.Wait
function waits.begin(wait)
  if type(wait) ~= "table" or not wait.what then
    check.that("beginWait", 1, false, "table with a field 'what' expected")
  end
  count = count + (owners[wait] and 0 or 1)
  driver.setShared(owners, wait, not wait.isClosing and rootScope() or true)
  setHasWaits(true)
  if beginListener then
    beginListener(wait)
  end
end

--- There is room for one listener.
---@param listener fun(wait: microtask.Wait)
---@return fun() remove
function waits.onBegin(listener)
  beginListener = listener
  return function()
    beginListener = nil
  end
end

---@param wait microtask.Wait
function waits.finish(wait)
  if owners[wait] then
    owners[wait], count = nil, count - 1
    setHasWaits(count > 0)
  end
end

---@param wait microtask.Wait|{onCancel: fun(self, value: any)}
---@return microtask.Inbox
function waits.newInbox(wait)
  check.that("newInbox", 1, check.hasMethod(wait, "onCancel"), "it has no method 'onCancel'")
  local inbox = driver.newInbox(wait)
  driver.setShared(inboxes, wait, inbox)
  return inbox
end

--- Inboxes aside, which the loop counts itself.
---@return boolean
function waits.any()
  return count > 0
end

---@param root? microtask.CancelScope only those that belong to it
---@return microtask.Wait[]
function waits.list(root)
  local list = {}
  for wait, owner in pairs(owners) do
    if not root or owner == root then
      list[#list + 1] = wait
    end
  end
  for wait, inbox in pairs(inboxes) do
    local promise, owner = inbox:peek()
    if promise and (not root or owner == root) then
      list[#list + 1] = { what = wait.what, site = wait.site, promise = promise }
    end
  end
  return list
end

---@param wait microtask.Wait
---@return string?
function waits.nameOf(wait)
  return (observer.nameOf(wait.promise))
end

--- The subject may be a path that a peer has chosen, and must not add lines to a report.
---@param wait microtask.Wait
---@return string
function waits.describe(wait)
  return (
    tostring(wait.what):gsub("[\0-\31\127]", function(character)
      return ("\\x%02X"):format(character:byte())
    end)
  )
end

polling.setWaitLister(function(list, root)
  for _, wait in ipairs(waits.list(root)) do
    local traceback = ("stack traceback:\n\t%s: %s"):format(wait.site or "?", waits.describe(wait))
    list[#list + 1] = { kind = "io", traceback = traceback, name = waits.nameOf(wait) }
  end
end)

return waits
