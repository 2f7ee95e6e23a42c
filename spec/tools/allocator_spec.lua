-- The allocator of the command and of workers.
local support = require "spec.support.init"

-- Each place runs the function `work`, which has no upvalues.
local PLACES = {
  ["the command"] = "print(work())",
  ["a worker"] = 'print(await(require("microtask.worker").run(work)))',
}

local RESIDENT_MB = [[
  local function residentMb()
    local status <close> = io.open "/proc/self/status"
    return status:read("a"):match "VmRSS:%s*(%d+)" // 1024
  end ]]

local function run(place, work)
  local source = ("local function work() %s end %s"):format(work, PLACES[place])
  local result = support.shell(support.command .. " -e " .. support.quote(source))
  assert.same({ 0, "" }, { result.status, result.stderr })
  return result.stdout
end

-- A sanitizer has an allocator of its own, which holds freed memory back.
local itUnlessSanitized = support.isSanitized and pending or it

for place in pairs(PLACES) do
  describe("the allocator of " .. place .. " #unix", function()
    it("keeps blocks apart while they grow, shrink and are freed, through peaks", function()
      local work = [[
        math.randomseed(25)
        local slots, checked = {}, 0
        local function check(item)
          assert(item.text == string.char(item.byte):rep(#item.text))
          for index, value in ipairs(item) do assert(value == item.byte * index) end
          checked = checked + 1
        end
        for _, count in ipairs { 30000, 100, 30000, 10 } do
          for slot, item in pairs(slots) do
            check(item)
            slots[slot] = math.random(200) == 1 and item or nil
          end
          collectgarbage()
          for _ = 1, 40000 do
            local slot = math.random(count)
            local item = slots[slot] or { byte = math.random(255) }
            item.text = string.char(item.byte):rep(math.random(0, 1300))
            for index = #item, math.random(80), -1 do item[index] = nil end
            for index = #item + 1, math.random(80) do item[index] = item.byte * index end
            item["rehash" .. math.random(3)], slots[slot] = math.random(2) == 1 or nil, item
          end
        end
        return checked > 40000
      ]]
      assert.equal("true\n", run(place, work))
    end)

    for _, size in ipairs { 50, 900, 5000, 60000 } do
      local name = "gives back a peak of blocks of %d bytes, although some live on #large"
      itUnlessSanitized(name:format(size), function()
        local work = RESIDENT_MB
          .. ([[
          local all, kept, padding = {}, {}, ("x"):rep(%d)
          while collectgarbage "count" < 120 * 1024 do
            all[#all + 1] = padding .. #all
            if #all * #padding // 2e6 > #kept then kept[#kept + 1] = all[#all] end
          end
          local peak = residentMb()
          all = nil
          collectgarbage()
          return residentMb() < peak / 3 or peak .. " MB fell to " .. residentMb()
        ]]):format(size)
        assert.equal("true\n", run(place, work))
      end)
    end
  end)
end

describe("under a cap on memory #unix", function()
  itUnlessSanitized("emptied pages make room for a large one #large", function()
    local source = [[
      local function fill(megabytes)
        local list
        for _ = 1, megabytes * 1024 do list = { list, ("x"):rep(900) } end
        return list
      end
      local kept, dropped = fill(70), fill(70)
      dropped = nil
      collectgarbage()
      print(#("x"):rep(40 << 20) >> 20)
    ]]
    local line = ("ulimit -v 220000; %s -e %s"):format(support.command, support.quote(source))
    assert.same({ stdout = "40\n", stderr = "", status = 0 }, support.shell(line))
  end)
end)

describe("a worker that has ended #unix", function()
  itUnlessSanitized("leaves none of its memory behind #large", function()
    local work = RESIDENT_MB
      .. [[
      local function fillOne()
        local w = require("microtask.worker").spawn "spec.support.service"
        await(w:call("eval", "kept = {} for index = 1, 1e5 do kept[index] = { index } end"))
        await(w:close())
      end
      fillOne()
      local before = residentMb()
      for _ = 1, 10 do fillOne() end
      return residentMb() - before < 8 or residentMb() - before
    ]]
    assert.equal("true\n", run("the command", work))
  end)
end)
