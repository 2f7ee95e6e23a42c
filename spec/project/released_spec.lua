-- Programs keep working: the examples and the manual of each release run on today's code.
local programs = require "spec.support.programs"
local support = require "spec.support.init"

local RELEASES = { "d0670dd", "2b44340" }

for _, commit in ipairs(RELEASES) do
  local function list(pattern)
    local command = "git ls-tree -r --name-only %s | grep -E '%s'"
    return support.lines(command:format(commit, pattern))
  end

  local function read(path)
    local text = support.shell(("git show %s:%s"):format(commit, path)).stdout
    -- The changelog has this break: a long task's source is now the line where the time went.
    -- That line comes from samples of the CPU, which a busy machine may deny to the longest job.
    text = text:gsub('(began at " .. task.source:match )%b""', '%1"([^/]*):%%d+$"')
    return (text:gsub("began at frames.lua:10", "began at frames.lua"))
  end

  describe("release " .. commit .. " #large", function()
    if support.shell(("git cat-file -e %s^{commit}"):format(commit)).status ~= 0 then
      return pending "is not in this copy's history"
    end

    for _, path in ipairs(list "^examples/[^/]+[.]a?lua$") do
      -- The service runs until it is stopped, and so does not say what it prints.
      if not path:find "service" then
        it("has an example that still works: " .. path, function()
          programs.assertExampleWorks(path, read(path))
        end)
      end
    end

    for _, path in ipairs(list "^(README|docs/.*)[.]md$") do
      for _, block in ipairs(programs.blocksOf(read(path))) do
        it(("has a block that still works: %s:%d"):format(path, block.line), function()
          programs.assertBlockWorks(block)
        end)
      end
    end

    it("has only public names that still exist", function()
      local microtask, count = require "microtask", 0
      for name in read("lua/microtask.lua"):gmatch "\n  (%w+) = " do
        assert.is_not_nil(microtask[name], name)
        count = count + 1
      end
      assert.is_true(count > 50)
    end)
  end)
end
