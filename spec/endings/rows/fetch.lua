-- A response whose body never ends.
local fetch = require "microtask.fetch"
local microtask = require "microtask"

local await = microtask.await

-- More than can have been taken in before an ending.
local PROBE_BYTES = 1 << 20

return {
  endsWithScope = true,
  mayBeDropped = true,
  mayUseTls = true,
  open = function(use)
    local peers = use.setting.peers
    local url = ("http://127.0.0.1:%d/endless"):format(peers.http)
    if use.cell.usesTls then
      url = ("https://127.0.0.1:%d/endless"):format(peers.https)
    end
    return await(fetch(url, { caFile = peers.caFile }))
  end,
  close = function(response)
    return response.body:close()
  end,
  probe = function(response)
    return #assert(await(response.body:read(PROBE_BYTES)), "the body has ended") == PROBE_BYTES
  end,
  works = {
    ["waiting with the body unread"] = function() end,
    ["waiting in a loop of reads"] = function(response, use)
      await(response.body:read())
      use:loop("the reads", function()
        await(response.body:read())
      end)
    end,
  },
}
