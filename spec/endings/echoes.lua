-- The work and the probe of the rows whose far end gives back what it is sent.
local microtask = require "microtask"

local await = microtask.await

local echoes = {}

local markCount = 0

--- A text that no earlier work can have left on its way back.
function echoes.newMark()
  markCount = markCount + 1
  return ("<%d %.3f>"):format(markCount, microtask.now())
end

local large

--- More than the system holds for a connection and its echo, so that writing it blocks.
function echoes.large()
  large = large or ("x"):rep(1024):rep(12 << 10)
  return large
end

local function readUntil(row, resource, mark)
  local tail = ""
  repeat
    local chunk = await(row.read(resource))
    tail = chunk and tail:sub(-#mark) .. chunk
  until not tail or tail:find(mark, 1, true)
  return tail ~= nil
end

--- Adds `probe` and `works` to a row whose `write(resource, bytes)` and `read(resource)` each give
--- a promise. `large` may replace the bytes of a write that blocks.
function echoes.complete(row)
  --- Gives whether a mark comes back. Its write may be held up by an echo that nobody has read.
  local function trip(resource)
    local mark = echoes.newMark()
    local written = row.write(resource, mark)
    local heard = microtask.spawn(readUntil, row, resource, mark)
    return await(microtask.Promise.all { heard, written })[1]
  end
  row.probe, row.works = trip, row.works or {}
  row.works["waiting to read"] = function(resource, use)
    use:track("the read", row.read(resource))
  end
  row.works["large writes"] = function(resource, use)
    use:track("the first write", row.write(resource, row.large or echoes.large()))
    use:track("the second write", row.write(resource, "behind it"))
  end
  row.works["a write of several records"] = function(resource, use)
    use:track("the write", row.write(resource, ("x"):rep(100000)))
  end
  row.works["round trips"] = function(resource, use)
    if trip(resource) then
      use:loop("the round trips", function()
        return trip(resource)
      end)
    end
  end
  return row
end

--- The same, for a row whose resource is a stream.
function echoes.ofStream(row)
  function row.write(stream, bytes)
    return stream:write(bytes)
  end
  function row.read(stream)
    return stream:read()
  end
  function row.close(stream)
    return stream:close()
  end
  row.mayBeDropped = true
  return echoes.complete(row)
end

return echoes
