-- A file's `content-type`, by its extension. The system's list would differ between machines.

local UTF_8 = "; charset=utf-8"

local EXTENSIONS = {
  ["application/atom+xml"] = "atom",
  ["application/epub+zip"] = "epub",
  ["application/gzip"] = "gz tgz",
  ["application/json"] = "json map",
  ["application/ld+json"] = "jsonld",
  ["application/manifest+json"] = "webmanifest",
  ["application/pdf"] = "pdf",
  ["application/rss+xml"] = "rss",
  ["application/vnd.apple.mpegurl"] = "m3u8",
  ["application/wasm"] = "wasm",
  ["application/x-ndjson"] = "ndjson jsonl",
  ["application/x-tar"] = "tar",
  ["application/xhtml+xml"] = "xhtml",
  ["application/xml"] = "xml",
  ["application/yaml"] = "yaml yml",
  ["application/zip"] = "zip",
  ["audio/aac"] = "aac",
  ["audio/flac"] = "flac",
  ["audio/mp4"] = "m4a",
  ["audio/mpeg"] = "mp3",
  ["audio/ogg"] = "oga ogg opus",
  ["audio/wav"] = "wav",
  ["font/otf"] = "otf",
  ["font/ttf"] = "ttf",
  ["font/woff"] = "woff",
  ["font/woff2"] = "woff2",
  ["image/avif"] = "avif",
  ["image/bmp"] = "bmp",
  ["image/gif"] = "gif",
  ["image/jpeg"] = "jpeg jpg",
  ["image/png"] = "png",
  ["image/svg+xml"] = "svg",
  ["image/tiff"] = "tif tiff",
  ["image/webp"] = "webp",
  ["image/x-icon"] = "ico",
  ["text/calendar"] = "ics",
  ["text/css"] = "css",
  ["text/csv"] = "csv",
  ["text/html"] = "htm html",
  ["text/javascript"] = "cjs js mjs",
  ["text/markdown"] = "md",
  ["text/plain"] = "log lua text txt",
  ["text/vtt"] = "vtt",
  ["video/mp4"] = "m4v mp4",
  ["video/ogg"] = "ogv",
  ["video/quicktime"] = "mov",
  ["video/webm"] = "webm",
}

local TYPES = {}
for name, extensions in pairs(EXTENSIONS) do
  for extension in extensions:gmatch "%S+" do
    TYPES[extension] = name:find "^text/" and name .. UTF_8 or name
  end
end

---@param path string
---@return string
return function(path)
  local extension = path:match "^.*%.(%w+)$"
  return extension and TYPES[extension:lower()] or "application/octet-stream"
end
