-- The little of ELF that packing needs, for 64-bit machines whose low byte comes first.
-- Offsets count from 0, as the format's do.

local MARK = "\127ELF\2\1"
local HEADER = "<c18I2c12I8I8c6I2I2I2I2"
-- Type, flags, offset, address, physical address, size in the file and in memory, and alignment.
local SEGMENT = "<I4I4I8I8I8I8I8I8"
-- Name, type and flags; address, offset and size.
local SECTION = "<c16I8I8I8"
local LOAD, DYNAMIC = 1, 2
local NEEDED, STRINGS, STRINGS_SIZE = 1, 5, 10

---@class microtask.ElfSegment
---@field at integer where its header is
---@field kind integer
---@field flags integer
---@field offset integer
---@field address integer
---@field size integer
---@field alignment integer

---@class microtask.Elf
---@field bytes string
---@field machine integer
---@field segments microtask.ElfSegment[]
---@field sections table<integer, integer> where each header is, by its section's address
local Elf = {}
local elfMeta = { __index = Elf }

---@param bytes string
---@return microtask.Elf
local function parse(bytes)
  local _, machine, _, segmentsAt, sectionsAt, _, segmentSize, segments, sectionSize, sections =
    HEADER:unpack(bytes)
  local self = { bytes = bytes, machine = machine, segments = {}, sections = {} }
  for at = segmentsAt, segmentsAt + (segments - 1) * segmentSize, segmentSize do
    local kind, flags, offset, address, _, size, _, alignment = SEGMENT:unpack(bytes, at + 1)
    assert(offset + size <= #bytes)
    table.insert(self.segments, {
      at = at,
      kind = kind,
      flags = flags,
      offset = offset,
      address = address,
      size = size,
      alignment = alignment,
    })
  end
  for index = 0, sections - 1 do
    local at = sectionsAt + index * sectionSize
    self.sections[select(2, SECTION:unpack(bytes, at + 1))] = at
  end
  return setmetatable(self, elfMeta)
end

---@param bytes string
---@return microtask.Elf? elf nil if it is no such file, or not a whole one
function Elf.parse(bytes)
  local ok, result = pcall(parse, bytes)
  return bytes:sub(1, #MARK) == MARK and ok and result or nil
end

---@param kind integer
---@param address? integer that it must not begin after
---@return microtask.ElfSegment?
function Elf:findLast(kind, address)
  local found
  for _, segment in ipairs(self.segments) do
    if segment.kind == kind and segment.address <= (address or math.huge) then
      found = segment
    end
  end
  return found
end

---@param offset integer
---@param size integer
---@return string
function Elf:slice(offset, size)
  return self.bytes:sub(offset + 1, offset + size)
end

---@return string[] libraries that it needs
---@return string names of those and of its symbols, each ended by a zero
function Elf:readDynamic()
  local dynamic, values, libraries = self:findLast(DYNAMIC) or { offset = 0, size = 0 }, {}, {}
  for at = dynamic.offset, dynamic.offset + dynamic.size - 16, 16 do
    local tag, value = ("<i8I8"):unpack(self.bytes, at + 1)
    values[tag], libraries[#libraries + 1] = value, tag == NEEDED and value or nil
  end
  local holder = values[STRINGS] and self:findLast(LOAD, values[STRINGS])
  if not holder then
    return {}, ""
  end
  local names = self:slice(holder.offset + values[STRINGS] - holder.address, values[STRINGS_SIZE])
  for index, offset in ipairs(libraries) do
    libraries[index] = names:match("^[^\0]*", offset + 1)
  end
  return libraries, names
end

--- The executable is linked so that its archive is its last segment, and a section too.
---@return string
function Elf:readArchive()
  local segment = self:findLast(LOAD)
  return segment and self:slice(segment.offset, segment.size) or ""
end

---@param bytes string
---@param offset integer
---@param new string
---@return string
local function overwrite(bytes, offset, new)
  return bytes:sub(1, offset) .. new .. bytes:sub(offset + #new + 1)
end

--- Gives all of the file that comes before an archive of another size. The system then maps that
--- archive as it does the rest, and `strip` keeps it.
---@param size integer
---@return string
function Elf:makeRoomForArchive(size)
  local old = assert(self:findLast(LOAD))
  local head = old.offset + old.size == #self.bytes and self:slice(0, old.offset) or self.bytes
  head = head .. ("\0"):rep((old.address - #head) % old.alignment)
  local address, section = old.address, self.sections[old.address]
  local segment = SEGMENT:pack(LOAD, old.flags, #head, address, address, size, size, old.alignment)
  if section then
    head = overwrite(head, section, SECTION:pack(self:slice(section, 16), address, #head, size))
  end
  return overwrite(head, old.at, segment)
end

return Elf
