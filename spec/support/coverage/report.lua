-- report.lua MINIMUM LOG: lists the lines of lua/ that never ran, and fails below a percentage.
local ran = {}
for place in io.lines(arg[2]) do
  ran[place] = true
end

--- The compiler's listing says which lines have code. Every function ends in a return of its own,
--- which is dead if another comes before it.
local function linesWithCode(path)
  local listing <close> = assert(io.popen("luac5.4 -p -l " .. path))
  local lines, isListed = {}, {}
  for line, operation in listing:read("a"):gmatch "\n\t%d+\t%[(%d+)%]\t(%u+)" do
    if not isListed[line] and operation ~= "RETURN" and operation ~= "VARARGPREP" then
      lines[#lines + 1], isListed[line] = tonumber(line), true
    end
  end
  table.sort(lines)
  return lines
end

local total, missed = 0, 0
for path in assert(io.popen "find lua -name '*.lua' -not -path '*/types/*' | sort"):lines() do
  local missing = {}
  for _, line in ipairs(linesWithCode(path)) do
    total = total + 1
    missing[#missing + 1] = not ran[path .. ":" .. line] and line or nil
  end
  missed = missed + #missing
  if #missing > 0 then
    print(path, table.concat(missing, ","))
  end
end
local percent = 100 * (total - missed) / total
print(("lua/: %.1f%% of %d lines"):format(percent, total))
os.exit(percent >= tonumber(arg[1]))
