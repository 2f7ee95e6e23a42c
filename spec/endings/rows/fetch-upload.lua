-- A request whose body is a channel, and whose response echoes it.
local echoes = require "spec.endings.echoes"
local fetch = require "microtask.fetch"
local microtask = require "microtask"

local function urlOf(use)
  local peers = use.setting.peers
  if use.cell.usesTls then
    return "https://127.0.0.1:" .. peers.https
  end
  return "http://127.0.0.1:" .. peers.http
end

local function post(use, body)
  return fetch(urlOf(use), { method = "POST", body = body, caFile = use.setting.peers.caFile })
end

return echoes.complete {
  endsWithScope = true,
  mayUseTls = true,
  open = function(use)
    local upload = microtask.Channel.new(math.huge)
    upload:trySend "first"
    return { upload = upload, response = microtask.await(post(use, upload)) }
  end,
  close = function(transfer)
    local _ <close> = transfer.response
  end,
  write = function(transfer, bytes)
    return transfer.upload:send(bytes)
  end,
  read = function(transfer)
    return transfer.response.body:read()
  end,
  works = {
    ["waiting for another's text"] = function(_, use)
      local response <close> = microtask.await(post(use, ("x"):rep(100000)))
      microtask.await(use:track("the text", response:text()))
    end,
  },
}
