-- `promiseHooks`.

local check = require "microtask.base.check"
local driver = require("microtask.core").driver
local observer = require("microtask.core").observer

local HOOK = check.rules.callable
local HOOKS = { init = HOOK, settled = HOOK, before = HOOK, after = HOOK }

---@class microtask.PromiseHooks
---@field init? fun(promise: microtask.Promise, parent: microtask.Promise?)
---@field settled? fun(promise: microtask.Promise)
---@field before? fun(promise: microtask.Promise)
---@field after? fun(promise: microtask.Promise)

---@param hooks microtask.PromiseHooks
---@return fun() remove
local function promiseHooks(hooks)
  check.type("promiseHooks", 1, hooks, "table")
  local removers = {}
  for name, hook in next, check.options("promiseHooks", 1, hooks, HOOKS) do
    removers[#removers + 1] =
      observer.observe(name, driver.hasRealm(hook) and driver.asListener(hook) or hook)
  end
  return function()
    for _, remove in ipairs(removers) do
      remove()
    end
  end
end

return promiseHooks
