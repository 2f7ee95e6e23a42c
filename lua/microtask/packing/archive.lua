-- The archive at the end of the executable: bytes by name. csrc/executable/archive.c reads it.
--
-- It has a mark, its own size, and the number of entries. Then comes the index, sorted by name,
-- with the places of each entry's name and bytes, and their size. The mark is at the end too.
--
--   [version], [licenses]    of the runtime
--   [lua]NAME, [label]NAME   a module's code, and its chunk's name
--   [c]NAME, [label]NAME     a shared library, and the function that opens that module
--   [main], [main label]     a built program's script, and its chunk's name
--   [assets]                 the paths of all assets and of their folders, each ended by a zero
--   [assets]/PATH            one of those files
--   any other name           a file that tracing reads: a source, or a part of its page

local MARK = "MTARCHV1"
local HEADER, ENTRY = "<c8I8I8", "<I8I8I8"

local archive = {}

--- Entries that have the same bytes share them.
---@param entries table<string, string>
---@return string[] pieces, integer size
function archive.encode(entries)
  local names = {}
  for name in pairs(entries) do
    names[#names + 1] = name
  end
  table.sort(names)
  local pieces, places, size = { "", "" }, {}, HEADER:packsize() + #names * ENTRY:packsize()
  local function place(bytes)
    if not places[bytes] then
      pieces[#pieces + 1], places[bytes], size = bytes, size, size + #bytes
    end
    return places[bytes]
  end
  -- The names come first and together, so that a search touches few pages.
  for _, name in ipairs(names) do
    place(name .. "\0")
  end
  local index = {}
  for number, name in ipairs(names) do
    index[number] = ENTRY:pack(place(name .. "\0"), place(entries[name]), #entries[name])
  end
  pieces[#pieces + 1], size = MARK, size + #MARK
  pieces[1], pieces[2] = HEADER:pack(MARK, size, #names), table.concat(index)
  return pieces, size
end

---@param bytes string
---@return table<string, string>? entries nil if it is no archive, or not a whole one
function archive.decode(bytes)
  if #bytes < HEADER:packsize() or bytes:sub(-#MARK) ~= MARK then
    return nil
  end
  local mark, size, count, position = HEADER:unpack(bytes)
  if mark ~= MARK or size ~= #bytes then
    return nil
  end
  local entries = {}
  for _ = 1, count do
    local name, start, length
    name, start, length, position = ENTRY:unpack(bytes, position)
    entries[("z"):unpack(bytes, name + 1)] = bytes:sub(start + 1, start + length)
  end
  return entries
end

return archive
