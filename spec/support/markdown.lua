-- Reads the project's Markdown: its links, its anchors, and the entries of the reference.
local support = require "spec.support.init"

--- In UTF-8, the dashes, quotes, arrows and other signs from U+2000 to U+2FFF.
local SYMBOL = "\226.."

local markdown = {}

--- The paths of all the project's Markdown files.
function markdown.files()
  local skipped = [[\( -name '.?*' -o -name node_modules -o -path ./build \) -prune]]
  return support.lines("find . " .. skipped .. " -o -name '*.md' -print | cut -c3- | sort")
end

local function withoutBlocks(text)
  return (("\n" .. text):gsub("\n *```.-\n *```", "\n"))
end

--- The set of anchors that GitHub gives a page. It lowers a heading's case, drops all punctuation
--- but `-` and `_`, turns each space into `-`, and numbers the repeats.
function markdown.anchors(text)
  local anchors = {}
  for heading in withoutBlocks(text):gmatch "\n#+ +([^\n]*)" do
    local words = heading:gsub("(%b[])%b()", "%1"):gsub(SYMBOL, "")
    local first = words:lower():gsub("[^%w_ \128-\255-]", ""):gsub(" ", "-")
    local anchor, repeats = first, 0
    while anchors[anchor] do
      repeats = repeats + 1
      anchor = first .. "-" .. repeats
    end
    anchors[anchor] = true
  end
  return anchors
end

--- The targets of a page's links and images, except those with a scheme.
function markdown.links(text)
  local prose, links = withoutBlocks(text):gsub("`[^`]*`", "code"), {}
  for _, pattern in ipairs { "%]%(([^%s)]*)", "\n%[[^%]\n]+%]: +(%S+)" } do
    for target in prose:gmatch(pattern) do
      links[#links + 1] = not target:find "^%a[%w+.-]*:" and target or nil
    end
  end
  return links
end

--- The paragraphs at the start of an entry that are code, with or without an arrow and a result.
local function signaturesOf(body)
  local signatures = {}
  for paragraph in (body .. "\n\n"):gmatch "%s*(.-)\n\n" do
    if not (paragraph:find "^`[^`]+` →" or paragraph:find "^`[^\n]*`$") then
      break
    end
    signatures[#signatures + 1] = paragraph:gsub("\n", " ")
  end
  return signatures
end

local function addEntries(entries, path)
  local text = withoutBlocks(support.readFile(path)):gsub("\n#", "\0#")
  for heading, body in text:gmatch "\0### ([^\n]*)([^\0]*)" do
    local signatures = signaturesOf(body)
    for name in heading:gmatch "[^, ]+" do
      local entry = { path = path, name = name, text = body }
      for _, signature in ipairs(signatures) do
        if signature:find("`" .. name:gsub("%p", "%%%0") .. "[ ({`]") then
          entry.signature = entry.signature or signature
        end
      end
      entry.givesPromise = (entry.signature or ""):find "→ a promise" ~= nil
      entries[#entries + 1] = entry
    end
  end
end

--- One for each name in a `###` heading of the reference, with its page's `path`, its `text`, its
--- `signature` if it has one, and whether that `givesPromise`.
function markdown.entries()
  local entries = {}
  for _, path in ipairs(support.lines "ls docs/reference/*.md") do
    addEntries(entries, path)
  end
  return entries
end

--- The names, such as `request.path`, in the first column of the reference's tables of fields.
function markdown.fields()
  local names = {}
  for _, path in ipairs(support.lines "ls docs/reference/*.md") do
    for rows in (support.readFile(path) .. "\n"):gmatch "\n| Field |(.-)\n\n" do
      for cell in rows:gmatch "\n| (.-) |" do
        for name in cell:gmatch "`(%w+%.%w+)`" do
          names[#names + 1] = name
        end
      end
    end
  end
  return names
end

return markdown
