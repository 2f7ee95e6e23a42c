-- What a built program holds beside its runtime: a script, its modules, and assets.
-- Lua is packed as text, so that any Lua can build for any runtime. A failure raises its message.

local Elf = require "microtask.packing.elf"
local command = require("microtask.core").command
local compiler = require "microtask.syntax.compiler"
local folders = require "microtask.packing.folders"
local loadPlain = require "microtask.cli.plain"
local mainFolder = require "microtask.base.main_folder"
local moduleFiles = require "microtask.base.module_files"
local scan = require "microtask.packing.scan"
local splitPreamble = require "microtask.syntax.preamble"

--- The runtime has these in C, and so not in its archive.
local BUILT_IN = " _G coroutine debug io math os package string table utf8 lpeg luv microtask.core "

--- What one of the runtime's modules needs, and the runtime does not hold.
local NEEDS = { ["microtask.luasocket"] = "socket" }

local OF_GLIBC = " ld libc libdl libm libpthread libresolv librt libutil "

---@class microtask.Program
---@field entries table<string, string> the archive's
---@field inputs string[] every file that has been read
---@field notes string[] what the one who ships it must know
---@field private folder string the script's
---@field private machine integer the runtime's
---@field private isSeen table<string, true> by a module's name
local Program = {}
local programMeta = { __index = Program }

---@param entries table<string, string> the runtime's, which are added to
---@param machine integer
---@return microtask.Program
function Program.new(entries, machine)
  local self = { entries = entries, machine = machine, inputs = {}, notes = {}, isSeen = {} }
  return setmetatable(self, programMeta)
end

---@param path string
---@return string
function Program:read(path)
  self.inputs[#self.inputs + 1] = path
  return folders.readFile(path)
end

--- One library may hold all the modules below its name, as LuaSec's does.
---@param name string
---@return string? path
local function findInRootLibrary(name)
  local path = name:find "%." and package.searchpath(name:match "^[^.]*", package.cpath)
  local opener = mainFolder.nameOpener(name) .. "\0"
  return path and folders.readFile(path):find(opener, 1, true) and path or nil
end

--- Looks where the command's `require` does, and in the same order.
---@param name string
---@return string? path
function Program:find(name)
  return package.searchpath(name, package.path)
    or package.searchpath(name, package.cpath)
    or findInRootLibrary(name)
    or moduleFiles.findAlua(name, package.path)
    or mainFolder.findModule(self.folder, name)
end

---@param path string an absolute one
---@return string? relative to the script's folder, if it is inside that
function Program:pathInFolder(path)
  return path:sub(1, #self.folder) == self.folder and path:sub(#self.folder + 1) or nil
end

--- The path that tracebacks show. It never depends on where the program was built.
---@param path string
---@param name string its module's
---@return string
function Program:label(path, name)
  local real, stem = command.realPath(path) or path, name:gsub("%.", "/")
  return self:pathInFolder(real)
    or stem .. (not name:find "%.init$" and path:match "/init%.a?lua$" or path:match "%.?%w*$")
end

---@param source string
---@param path string
---@return string code
local function compile(source, path)
  if not path:find "%.lua$" then
    local compiled, message = compiler.compile(source, "@" .. path)
    return compiled and compiled.code or error(message, 0)
  end
  local start, comment = splitPreamble(source)
  local code = comment .. source:sub(start)
  local chunk, message = load(code, "@" .. path)
  return chunk and code or error(message, 0)
end

---@param names string[]
---@param label string of the file that names them
function Program:addModules(names, label)
  for _, name in ipairs(names) do
    if not self.isSeen[name] and not self:addModule(name) then
      table.insert(self.notes, ("module '%s' was not found; %s names it"):format(name, label))
    end
  end
end

---@param name string
---@param path string
---@param source string
function Program:addLua(name, path, source)
  local code, label = compile(source, path), self:label(path, name)
  self.entries["[lua]" .. name], self.entries["[label]" .. name] = code, "@" .. label
  self.entries[label] = self.entries[label] or source
  self:addModules(code:find "^\27" and {} or scan(code), label)
end

---@param name string
---@param path string
---@param bytes string
function Program:addLibrary(name, path, bytes)
  local elf, opener = Elf.parse(bytes), mainFolder.nameOpener(name)
  if not elf or elf.machine ~= self.machine or _VERSION ~= "Lua 5.4" then
    error(("%s is no C module for Lua 5.4 on the runtime's kind of machine"):format(path), 0)
  end
  local libraries, symbols = elf:readDynamic()
  if not symbols:find(opener .. "\0", 1, true) then
    error(("%s has no function %s"):format(path, opener), 0)
  end
  self.entries["[c]" .. name], self.entries["[label]" .. name] = bytes, opener
  for _, library in ipairs(libraries) do
    if not OF_GLIBC:find(" " .. library:match "^[^.-]*" .. " ", 1, true) then
      table.insert(self.notes, ("module '%s' needs %s where it runs"):format(name, library))
    end
  end
end

---@param name string
---@return boolean isFound
function Program:addModule(name)
  self.isSeen[name] = true
  if self.entries["[label]" .. name] or BUILT_IN:find(" " .. name .. " ", 1, true) then
    self:addModules({ NEEDS[name] }, name)
    return true
  end
  local path = self:find(name)
  if path then
    local add = path:find "%.so$" and self.addLibrary or self.addLua
    add(self, name, path, self:read(path))
  end
  return path ~= nil
end

--- This comes before any module or assets.
---@param path string
function Program:addScript(path)
  local source, label = self:read(path), path:match "[^/]*$"
  if path:find "%.lua$" then
    local chunk, message = loadPlain(source, "@" .. path)
    if not chunk then
      error(message, 0)
    end
  end
  local code = compile(source, path)
  self.folder = mainFolder.of(path) or error(path .. " is in no folder", 0)
  self.entries["[main]"], self.entries["[main label]"], self.entries[label] =
    code, "@" .. label, source
  self:addModules(scan(code), label)
end

--- A link that is itself the folder keeps its own name.
---@param path string
---@return string
function Program:pathFromScript(path)
  local parent, last = path:match "^(.-)([^/]*)/*$"
  local whole = (last == "." or last == "..") and command.realPath(path)
    or command.realPath(parent .. "."):gsub("/$", "") .. "/" .. last
  return self:pathInFolder(whole .. "/") or whole
end

--- The script reads the folder beside it, so one elsewhere must not take that name unnoticed.
---@param path string from the current folder, or else from the script's
---@return string path, string prefix
function Program:findAssets(path)
  local beside = self.folder .. path
  local realHere, realBeside = command.realPath(path), command.realPath(beside)
  local chosen = realBeside and not realHere and beside or path
  if not (realHere or realBeside) then
    folders.fail(path, "ENOENT", "no such file or directory")
  end
  local prefix = folders.prefixOfPacked(self:pathFromScript(chosen))
  local isOther = realHere and realBeside and realHere ~= realBeside and not path:find "^/"
  if isOther and prefix == folders.prefixOfPacked(path) then
    error(("--assets %s may be %s or %s: give one of those"):format(path, realHere, realBeside), 0)
  end
  return chosen, prefix
end

---@param paths string[] of folders
function Program:addAssets(paths)
  if #paths == 0 and self.isSeen["microtask.assets"] then
    table.insert(self.notes, "the program requires microtask.assets, but no --assets was given")
  end
  local listed, sourceOf = {}, {}
  local function list(name, path)
    local real = command.realPath(path)
    if sourceOf[name] and sourceOf[name] ~= real then
      error(
        ("%s and %s would both be the assets '%s'"):format(sourceOf[name], real, name:sub(2)),
        0
      )
    end
    if not sourceOf[name] then
      listed[#listed + 1] = name .. "\0"
    end
    sourceOf[name] = real
  end
  for _, given in ipairs(paths) do
    local path, prefix = self:findAssets(given)
    local files, inner = folders.read(path)
    for _, name in ipairs(inner) do
      list(prefix .. name, path .. "/" .. name)
    end
    for name, bytes in pairs(files) do
      list(prefix .. name, path .. "/" .. name)
      self.entries["[assets]" .. prefix .. name] = bytes
      self.inputs[#self.inputs + 1] = path .. "/" .. name
    end
  end
  table.sort(listed)
  self.entries["[assets]"] = table.concat(listed)
end

return Program
