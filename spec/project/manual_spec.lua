-- Runs what the examples and the manual show.
local microtask = require "microtask"
local programs = require "spec.support.programs"
local support = require "spec.support.init"

local await = microtask.await

describe("the example", function()
  -- The service runs until it is stopped, and has a spec of its own.
  for _, path in ipairs(support.lines "ls examples/*.lua examples/*.alua | grep -v service") do
    it(path .. " prints what it says", function()
      programs.assertExampleWorks(path, support.readFile(path))
    end)
  end
end)

describe("the manual", function()
  local pages = support.lines "ls *.md docs/*.md docs/reference/*.md"

  for _, path in ipairs(pages) do
    for _, block in ipairs(programs.blocksOf(support.readFile(path))) do
      it(("has a sound block at %s:%d"):format(path, block.line), function()
        programs.assertBlockWorks(block)
      end)
    end
  end

  it("links only to files and headings that exist", function()
    for _, path in ipairs(pages) do
      for file, anchor in support.readFile(path):gmatch "%]%(([%w_./-]*)#?([%w-]*)%)" do
        local target = file == "" and path or (path:match ".*/" or "") .. file
        assert(io.open(target)):close()
        if anchor ~= "" then
          local headings = support.readFile(target):lower():gsub("[`,:./]", ""):gsub(" ", "-")
          support.contains(headings, "#-" .. anchor .. "\n")
        end
      end
    end
  end)

  it("has a tutorial whose service answers, and stops at Ctrl-C", function()
    local blocks = programs.blocksOf(support.readFile "docs/tutorial.md")
    local directory <close> = programs.prepare(blocks[#blocks])
    local line = ("cd %s && exec %s service.lua 0"):format(directory.path, support.command)
    local child <close> = require("microtask.process").spawn { "sh", "-c", line }
    local url = "http://127.0.0.1:" .. await(child.stdout:readLine()):match "%d+"
    local answer = support.shell(("curl -sS --noproxy '*' -X POST %s/refresh"):format(url)).stdout
    for _, part in ipairs { '/fast":"up"', "answers 500", "down: TimeoutError" } do
      support.contains(answer, part)
    end
    child:kill "SIGINT"
    assert.same({ "", 130 }, { await(child.stderr:readAll()), await(child:wait()).code })
  end)

  local PAGES = { [""] = "microtask loop scopes channels realms", http = "http websocket" }
  local MODULES = "busted coroutine fs http json lowlevel luasocket net process profile syntax "
    .. "testing trace worker"
  for suffix in (" " .. MODULES):gmatch "(%l*) ?" do
    local name = suffix == "" and "microtask" or "microtask." .. suffix
    it("has every name of " .. name .. " in that part of its reference", function()
      local part = (PAGES[suffix] or suffix):gsub("%S+", function(page)
        return support.readFile("docs/reference/" .. page .. ".md")
      end)
      for key, value in pairs(require(name)) do
        assert(part:find("[`. ]" .. key .. "%f[%W]"), key)
        for inner in pairs(type(value) == "table" and not getmetatable(value) and value or {}) do
          assert(part:find(key .. "[.:]" .. inner), key .. "." .. inner)
        end
      end
    end)
  end
end)
