-- WeakRef and FinalizationRegistry.

local check = require "microtask.base.check"
local driver = require("microtask.core").driver
local microtask = require("microtask.core").public

local WEAK_KEYS = { __mode = "k" }
local COLLECTABLE = { table = true, ["function"] = true, userdata = true, thread = true }
local NOT_COLLECTABLE = "a table, function, userdata or thread expected"

---@class microtask.WeakRef
local WeakRef = {}
local weakRefMeta = { __name = "WeakRef", __index = WeakRef, __mode = "v" }

local weakRefs = {}

---@param target table|function|userdata|thread
---@return microtask.WeakRef
function weakRefs.new(target)
  local isTarget = COLLECTABLE[type(target)] and not rawequal(target, weakRefs)
  check.that("WeakRef.new", 1, isTarget, NOT_COLLECTABLE)
  driver.keep(target)
  return setmetatable({ target }, weakRefMeta)
end

---@return any target nil once it has been collected
function WeakRef:deref()
  check.self("deref", self, weakRefMeta)
  local target = rawget(self, 1)
  if target ~= nil then
    driver.keep(target)
  end
  return target
end

-- A cell is reachable only through its target, so it is finalized when the target is collected.
local cellsByTarget = setmetatable({}, WEAK_KEYS)

---@class (private) microtask.Cell
---@field registry microtask.FinalizationRegistry?
---@field held any
---@field siblings table<microtask.Cell, true> the cells of its target
---@field task microtask.Handle? the clean-up, once it is queued
local cellMeta = {}

---@param cell microtask.Cell
local function cleanUp(cell)
  local registry, held = assert(cell.registry), cell.held
  cell.registry, cell.held = nil, nil
  registry.cleanUp(held)
end

---@param cell microtask.Cell
function cellMeta.__gc(cell)
  if cell.registry then
    cell.task = cell.registry.inContext(driver.queueCompletion, cleanUp, cell)
  end
end

---@class microtask.FinalizationRegistry
---@field package cleanUp fun(held: any)
---@field package inContext fun(fn: function, ...): any
---@field package cells table<microtask.Cell, true>? all of them, if it ends with a realm
---@field package cellsByToken table<any, table<microtask.Cell, true>>
local Registry = {}
local registryMeta = { __name = "FinalizationRegistry", __index = Registry }

local function ignore() end

---@param cell microtask.Cell
local function forget(cell)
  cell.registry, cell.held, cell.siblings[cell] = nil, nil, nil
  microtask.clearImmediate(cell.task)
end

--- A target that lives on must not keep a closed realm alive, nor anything that it has registered.
---@param registry microtask.FinalizationRegistry
local function silence(registry)
  registry.cleanUp, registry.inContext = ignore, ignore
  for cell in pairs(registry.cells or {}) do
    forget(cell)
  end
end

---@param callback fun(held: any)
---@return microtask.FinalizationRegistry
local function newRegistry(callback)
  check.callable("FinalizationRegistry.new", 1, callback)
  local hasRealm = microtask.currentRealm() ~= microtask.mainRealm or driver.hasRealm(callback)
  local registry = {
    cleanUp = driver.bindToOwnRealm(callback),
    cells = hasRealm and setmetatable({}, WEAK_KEYS) or nil,
    inContext = driver.captureContext(),
    cellsByToken = setmetatable({}, WEAK_KEYS),
  }
  return driver.closeWithRealm(setmetatable(registry, registryMeta), silence, callback)
end

---@param target table|function|userdata|thread
---@param held any
---@param token? table|function|userdata|thread
function Registry:register(target, held, token)
  check.self("register", self, registryMeta)
  check.that("register", 1, COLLECTABLE[type(target)], NOT_COLLECTABLE)
  check.that("register", 2, not rawequal(target, held), "the held value is the target itself")
  check.that("register", 3, token == nil or COLLECTABLE[type(token)], NOT_COLLECTABLE)
  if self.cleanUp == ignore then
    return
  end
  local siblings = cellsByTarget[target] or {}
  local cell = setmetatable({ registry = self, held = held, siblings = siblings }, cellMeta)
  driver.setShared(cellsByTarget, target, siblings)
  siblings[cell] = true
  if self.cells then
    self.cells[cell] = true
  end
  if token ~= nil then
    self.cellsByToken[token] = self.cellsByToken[token] or setmetatable({}, WEAK_KEYS)
    self.cellsByToken[token][cell] = true
  end
end

---@param token table|function|userdata|thread
---@return boolean removed whether a clean-up was still to come
function Registry:unregister(token)
  check.self("unregister", self, registryMeta)
  check.that("unregister", 1, COLLECTABLE[type(token)], NOT_COLLECTABLE)
  local removed = false
  for cell in pairs(self.cellsByToken[token] or {}) do
    removed = removed or cell.registry ~= nil
    forget(cell)
  end
  self.cellsByToken[token] = nil
  return removed
end

return { WeakRef = weakRefs, FinalizationRegistry = { new = newRegistry } }
