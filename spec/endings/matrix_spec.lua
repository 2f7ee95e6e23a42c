-- Every resource, by every ending, at seeded moments, also with few descriptors free. Afterwards
-- each promise has settled, the resource works or says that it is closed, stderr is empty, and no
-- descriptor, thread, child, file, signal handler or wait is left.
--
--   ENDINGS_CELL=tls/cancel/3   runs that cell alone. `tls/cancel` and `/cancel/` pick several.
--   ENDINGS_DEPTH=20            runs 20 times as many seeds.
--   ENDINGS_PATIENCE_MS=15000   is how long anything may take before it counts as never.
--
-- A seed fixes the moment in turns and jobs, but not how far the system has come by then, so a cell
-- that fails by a race may need several runs.
--
-- The endings are in columns.lua. A resource joins with one file in rows/, which gives these:
--
--   open(use)             awaits the resource, and gives it.
--   works                 functions of (resource, use) by name, which start work, and hand its
--                         promises to `use:track`. Cancelling one whose name begins with "waiting"
--                         must leave the resource working.
--   close(resource)       may await, or give a promise.
--   probe(resource, use)  uses it, and gives true. If it is closed, it gives false or raises.
--   endsWithScope         cancelling the scope that opened it closes it.
--   mayBeDropped          once idle it keeps no loop alive, and the collector ends it.
--   belongsToState        a Lua state has only one, which no realm owns.
--   mayUseTls             it looks at `use.cell.usesTls`.
local cells = require "spec.endings.cells"
local certificates = require "spec.support.certificates"()
local peers = require "spec.endings.peers"
local supervisor = require "spec.endings.supervisor"

local WANTED = os.getenv "ENDINGS_CELL" or ""
local DEPTH = tonumber(os.getenv "ENDINGS_DEPTH") or 1
local PATIENCE_MS = tonumber(os.getenv "ENDINGS_PATIENCE_MS") or 15000

-- The supervisor bounds each wait, and a deep run may take any time.
require("microtask.busted").timeLimit(math.huge)

local function pickCells(rowName)
  local wantedRow, column, seed = WANTED:match "^(.+)/(.+)/(%d+)$"
  if wantedRow then
    return { wantedRow == rowName and cells.new(rowName, column, tonumber(seed)) or nil }
  end
  local picked = {}
  for _, cell in ipairs(cells.ofRow(rowName, DEPTH)) do
    if cell.id:find(WANTED, 1, true) then
      table.insert(picked, cell)
    end
  end
  return picked
end

describe("every ending #large", function()
  for _, rowName in ipairs(cells.rowNames()) do
    local picked = pickCells(rowName)
    if picked[1] then
      it("leaves nothing of the row " .. rowName, function()
        local found, _ <close> = peers.start(certificates)
        local failures = supervisor.run(picked, { peers = found, patienceMs = PATIENCE_MS })
        assert(not failures[1], "\n" .. table.concat(failures, "\n\n"))
      end)
    end
  end
end)
