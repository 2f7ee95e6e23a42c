-- Makes one report of several runs' reports, with the median of each figure: medians.lua FILE...
-- The status is 1 if a median misses its bound.

--- The last line of a run lists its own misses, which need not be those of the medians.
---@param path string
---@return string[][] lines each as its words, with the spaces that come before each
local function readReport(path)
  local lines = {}
  for line in io.lines(path) do
    if not line:find "^Missed: " then
      local words = {}
      for word in line:gmatch "%s*%S+" do
        words[#words + 1] = word
      end
      lines[#lines + 1] = words
    end
  end
  return lines
end

---@param word string
---@return number? figure without the comma that may follow it
local function figureOf(word)
  return tonumber(word:match "^(.-),?$")
end

--- Of an odd number of verdicts, the middle one is that of most runs, and so of the median figure.
---@param words string[] the same word of each report
---@return string
local function middleOf(words)
  table.sort(words, function(a, b)
    if figureOf(a) and figureOf(b) then
      return figureOf(a) < figureOf(b)
    end
    return a < b
  end)
  return words[(#words + 1) // 2]
end

assert(#arg % 2 == 1, "an odd number of reports is needed")
local reports = {}
for index, path in ipairs(arg) do
  reports[index] = readReport(path)
  assert(#reports[index] == #reports[1], path .. " has other lines than " .. arg[1])
end

local hasMissed = false
for number, first in ipairs(reports[1]) do
  local line = ""
  for place in ipairs(first) do
    local words = {}
    for index, report in ipairs(reports) do
      assert(#report[number] == #first, ("%s differs at line %d"):format(arg[index], number))
      words[index] = report[number][place]
    end
    line = line .. middleOf(words)
  end
  hasMissed = hasMissed or line:find "MISSED" ~= nil
  print(line)
end
os.exit(not hasMissed)
