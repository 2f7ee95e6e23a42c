-- Whom a connection trusts: the authorities of a `caFile`, or the system's. Those take tens of
-- milliseconds to parse, and nearly a megabyte, so each version of them is parsed once.

local Cache = require "microtask.io.transport.tls.cache"
local files = require "microtask.io.transport.tls.files"
local openssl = require "microtask.io.openssl"
local smallFiles = require "microtask.io.backend.small_files"

local DEFAULT_FILE, DEFAULT_FOLDER = openssl.findDefaultPaths()
local MAX_CA_FILES = 8

--- The executable's OpenSSL knows only the system that it was built on. After its own file come
--- those of Debian and Arch, of Fedora and its kin, of SUSE, and of Alpine.
local SYSTEM_FILES = {
  DEFAULT_FILE,
  "/etc/ssl/certs/ca-certificates.crt",
  "/etc/pki/ca-trust/extracted/pem/tls-ca-bundle.pem",
  "/etc/pki/tls/certs/ca-bundle.crt",
  "/etc/ssl/ca-bundle.pem",
  "/etc/ssl/cert.pem",
}

---@class microtask.Trust
---@field what string for messages
---@field text string certificates, in PEM
---@field folders string? where the system keeps others
---@field stamp string? of those folders

---@param entry {authorities: microtask.TlsAuthorities}
local function close(entry)
  entry.authorities:close()
end

-- No number of other files can make the system's be parsed again.
local ofSystem, ofFiles = Cache.new(1, close), Cache.new(MAX_CA_FILES, close)

local trust = {}

---@param caFile string
---@return microtask.Trust
function trust.readFile(caFile)
  local what = "load the caFile " .. caFile
  return { what = what, text = files.read(what, caFile) }
end

---@return string
local function findSystemFile()
  for _, path in ipairs(SYSTEM_FILES) do
    if smallFiles.stamp(path) ~= "ENOENT" then
      return path
    end
  end
  return DEFAULT_FILE
end

--- A system may keep its authorities in the folders alone.
---@return microtask.Trust
function trust.readSystem()
  local path = os.getenv "SSL_CERT_FILE" or findSystemFile()
  local folders = os.getenv "SSL_CERT_DIR" or ""
  folders = folders == "" and DEFAULT_FOLDER or folders
  local what = "load the system's authorities from " .. path
  local ok, result = pcall(files.read, what, path)
  if
    not ok and (result --[[@as microtask.Error]]).code ~= "ENOENT"
  then
    error(result, 0)
  end
  local stamp = folders:gsub("[^:]+", files.stampFolder)
  return { what = what, text = ok and result or "", folders = folders, stamp = folders .. stamp }
end

---@param one microtask.Trust?
---@param other microtask.Trust?
---@return boolean
function trust.isSame(one, other)
  if one and other then
    return one.text == other.text and one.stamp == other.stamp
  end
  return one == other
end

--- The result may be closed by the next call.
---@param trusted microtask.Trust
---@return microtask.TlsAuthorities? authorities, string? cause
function trust.parse(trusted)
  local cache = trusted.folders and ofSystem or ofFiles
  local entry = cache:get(trusted.what)
  if entry and trust.isSame(entry.trusted, trusted) then
    return entry.authorities
  end
  local authorities, _, cause = openssl.newAuthorities(trusted.text, trusted.folders)
  if authorities then
    cache:put(trusted.what, { trusted = trusted, authorities = authorities })
  end
  return authorities, cause
end

return trust
