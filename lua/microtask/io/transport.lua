-- What a protocol of another rock may use of this one to move bytes. docs/architecture.md has more.

local tlsOptions = require "microtask.io.transport.tls.options"

return {
  -- Serving.
  LISTEN_OPTIONS = require "microtask.io.transport.listen_options",
  newServer = require "microtask.io.transport.server",

  -- Reading and writing a connection.
  Stall = require "microtask.io.transport.stall",
  Writer = require "microtask.io.transport.writer",
  hasHeadroom = require "microtask.io.transport.headroom",
  readClientTls = tlsOptions.readClient,

  -- What a program sees: streams, the start of a public call, and IOErrors.
  errors = require "microtask.io.errors",
  start = require "microtask.io.start",
  streams = require "microtask.io.stream",
}
