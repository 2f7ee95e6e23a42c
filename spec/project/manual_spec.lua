-- Runs what the examples and the manual show.
local microtask = require "microtask"
local programs = require "spec.support.programs"
local support = require "spec.support.init"

describe("the example", function()
  -- The service runs until it is stopped, and has a spec of its own.
  for _, path in ipairs(support.lines "ls examples/*.lua examples/*.alua | grep -v service") do
    it(path .. " prints what it says", function()
      programs.assertExampleWorks(path, support.readFile(path))
    end)
  end
end)

describe("the manual", function()
  local pages = support.lines "ls README.md docs/*.md"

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
          local headings = support.readFile(target):lower():gsub("[`,:.]", ""):gsub(" ", "-")
          support.contains(headings, "#-" .. anchor .. "\n")
        end
      end
    end
  end)

  it("has every name of lowlevel", function()
    local page, lowlevel = support.readFile "docs/drivers.md", require "microtask.lowlevel"
    for name, value in pairs(lowlevel) do
      for inner in pairs(type(value) == "table" and value or { [""] = true }) do
        support.contains(page, ("`%s%s("):format(name, inner ~= "" and "." .. inner or ""))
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
