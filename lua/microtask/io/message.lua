-- What `fetch` shares with the HTTP rock. docs/architecture.md has more.

return {
  bodies = require "microtask.io.message.bodies",
  headers = require "microtask.io.message.headers",
  parseUrl = require "microtask.io.message.url",
  relay = require "microtask.io.message.relay",
}
