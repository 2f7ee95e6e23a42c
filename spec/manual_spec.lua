-- Runs what the examples and the manual show. A line that begins with `-->` is expected output.
local microtask = require "microtask"
local support = require "spec.support.init"

local function expectedOutput(source)
  local lines = {}
  for line in ("\n" .. source):gmatch "\n%-%-> ?([^\n]*)" do
    lines[#lines + 1] = line .. "\n"
  end
  return table.concat(lines)
end

local function assertPrints(source, result)
  assert.same({ stdout = expectedOutput(source), stderr = "", status = 0 }, result)
end

describe("the example", function()
  for _, path in ipairs(support.lines "ls examples/*.lua examples/*.alua") do
    it(path .. " prints what it says", function()
      local source = support.readFile(path)
      assert.not_equal("", expectedOutput(source))
      assertPrints(source, support.shell(support.command .. " " .. path))
      if path:find "%.lua$" then
        assertPrints(source, support.shell(support.lua .. " " .. path))
      end
    end)
  end
end)

describe("the manual", function()
  local pages = support.lines "ls README.md docs/*.md"

  for _, path in ipairs(pages) do
    local text = support.readFile(path)
    for position, language, source in text:gmatch "()```(a?lua)[^\n]*\n(.-)```" do
      local _, line = text:sub(1, position):gsub("\n", "")
      it(("has a sound block at %s:%d"):format(path, line + 1), function()
        assert(require("microtask.syntax").compile(source))
        if expectedOutput(source) ~= "" then
          local directory <close> = support.directory()
          directory.write("main." .. language, source)
          assertPrints(source, directory.shell(support.command .. " main." .. language))
        end
      end)
    end
  end

  it("links only to files and headings that exist", function()
    for _, path in ipairs(pages) do
      for file, anchor in support.readFile(path):gmatch "%]%(([%w_./-]*)#?([%w-]*)%)" do
        local target = file == "" and path or (path:match ".*/" or "") .. file
        assert(io.open(target)):close()
        if anchor ~= "" then
          local headings = support.readFile(target):lower():gsub("[`,:]", ""):gsub(" ", "-")
          support.contains(headings, "#-" .. anchor .. "\n")
        end
      end
    end
  end)

  it("has every public name in its reference", function()
    local reference = support.readFile "docs/reference.md"
    for name, value in pairs(microtask) do
      assert(reference:find("[`.]" .. name .. "%f[%W]"), name)
      for inner in pairs(type(value) == "table" and value or {}) do
        assert(reference:find(name .. "." .. inner, 1, true), name .. "." .. inner)
      end
    end
  end)
end)
