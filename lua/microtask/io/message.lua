-- What `fetch` shares with the HTTP rock. docs/architecture.md has more.

--- Only a server of files needs this.
---@return microtask.Snapshot
local function loadSnapshot()
  return (require "microtask.io.backend.snapshot")
end

return {
  bodies = require "microtask.io.message.bodies",
  headers = require "microtask.io.message.headers",
  loadSnapshot = loadSnapshot,
  parseUrl = require "microtask.io.message.url",
  percent = require "microtask.io.message.percent",
  relay = require "microtask.io.message.relay",
}
