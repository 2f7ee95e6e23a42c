-- The cells of the matrix. A row, a column and a seed decide everything else about a cell, which is
-- plain data, so that it can travel to the program that runs it and on to a worker.
local columns = require "spec.endings.columns"
local lfs = require "lfs"

local cells = {}

local ROWS = "spec.endings.rows."
local STAGES = { "the start", "the open", "the work's first steps" }

--- Gives `draw(n)`, which is from 0 to n - 1, and the same for the same text on any machine.
local function newRandom(text)
  local state = 0
  local function advance(input)
    state = (state ~ state >> 29 ~ input) * 6364136223846793005 + 1442695040888963407
    return state >> 33
  end
  for index = 1, #text do
    advance(text:byte(index))
  end
  return function(count)
    return advance(0) % count
  end
end

local function sortedKeys(map)
  local keys = {}
  for key in pairs(map) do
    keys[#keys + 1] = key
  end
  table.sort(keys)
  return keys
end

function cells.rowNames()
  local names = {}
  for file in lfs.dir "spec/endings/rows" do
    names[#names + 1] = file:match "(.*)%.lua$"
  end
  table.sort(names)
  return names
end

--- Seeds that follow each other take the row's kinds of work in turn.
function cells.new(rowName, columnName, seed)
  local id, module = ("%s/%s/%d"):format(rowName, columnName, seed), ROWS .. rowName
  local row, column, draw = require(module), columns[columnName], newRandom(id)
  local works = sortedKeys(row.works)
  local cell = { id = id, module = module, column = columnName, seed = seed }
  cell.work = works[(seed + newRandom(rowName .. columnName)(#works)) % #works + 1]
  cell.stage, cell.turns, cell.jobs = draw(#STAGES) + 1, draw(1 << draw(9)), draw(1 << draw(4))
  cell.usesTls = row.mayUseTls and draw(2) == 0
  cell.isInWorker = column.usesWorker or column.status and draw(3) == 0
  if draw(4) == 0 then
    -- A worker needs several descriptors before it comes to the row's own.
    cell.freeDescriptors = draw(cell.isInWorker and 14 or 5)
  end
  if column.rounds and column.rounds > 1 and seed <= #works then
    -- The narrowest moment is not left to chance: the work has begun, and no turn has passed.
    cell.stage, cell.turns, cell.jobs, cell.freeDescriptors = #STAGES, 0, 0, nil
  end
  return cell
end

--- The cells of a row. `depth` multiplies the number of seeds.
function cells.ofRow(rowName, depth)
  local list, workCount = {}, #sortedKeys(require(ROWS .. rowName).works)
  for _, columnName in ipairs(sortedKeys(columns)) do
    local column = columns[columnName]
    for seed = 1, (column.seeds or column.rounds * workCount) * depth do
      list[#list + 1] = cells.new(rowName, columnName, seed)
    end
  end
  return list
end

function cells.describe(cell)
  local moment = ("%d turns and %d jobs after %s"):format(cell.turns, cell.jobs, STAGES[cell.stage])
  local parts = { cell.work, moment }
  if cell.usesTls then
    table.insert(parts, "over TLS")
  end
  if cell.isInWorker then
    table.insert(parts, "in a worker")
  end
  if cell.freeDescriptors then
    table.insert(parts, cell.freeDescriptors .. " descriptors free")
  end
  return ("%s (%s)"):format(cell.id, table.concat(parts, ", "))
end

return cells
