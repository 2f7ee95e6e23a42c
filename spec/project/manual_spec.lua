-- Runs what the examples and the manual show.
local markdown = require "spec.support.markdown"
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
  for _, path in ipairs(markdown.files()) do
    for _, block in ipairs(programs.blocksOf(support.readFile(path))) do
      it(("has a sound block at %s:%d"):format(path, block.line), function()
        programs.assertBlockWorks(block)
      end)
    end
  end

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
end)
