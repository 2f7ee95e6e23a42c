-- A crawler with a concurrency limit, timeouts and retries: crawler.lua [URL]
-- With no URL it crawls a small site of its own, where one page is flaky and one never answers.
local fetch = require "microtask.fetch"
local microtask = require "microtask"
local net = require "microtask.net"
local await = microtask.await

local MAX_PAGES, CONCURRENCY, TIMEOUT_MS = 50, 4, arg[1] and 10000 or 500

local PAGES = {
  ["/"] = [[<a href="/about">, <a href="/flaky">, <a href="/stuck">]],
  ["/about"] = [[<a href="/">, <a href="/lost">]],
  ["/flaky"] = "worth the wait",
}
local hasFailed = false

local function answer(stream)
  local path = (await(stream:readLine()) or ""):match "^GET (%S+)"
  repeat
  until (await(stream:readLine()) or "") == ""
  local status, body = PAGES[path] and 200 or 404, PAGES[path] or ""
  if path == "/stuck" then
    return await(stream:readAll())
  elseif path == "/flaky" and not hasFailed then
    status, hasFailed = 503, true
  end
  local head = "HTTP/1.1 %d -\r\nconnection: close\r\ncontent-length: %d\r\n\r\n"
  await(stream:write(head:format(status, #body) .. body))
end

local function download(url)
  local response <close> = await(fetch(url))
  if response.status >= 500 then
    error("status " .. response.status, 0)
  end
  return response.status, await(response:text())
end

--- Returns what became of the page, and its text.
local function visit(url)
  local function attempt()
    return microtask.timeout(TIMEOUT_MS, download, url)
  end
  local ok, result, text = pcall(await, microtask.retry(attempt, { attempts = 2, delayMs = 20 }))
  return { outcome = not ok and result.name or result, text = text or "" }
end

--- Goes level by level, and follows only links that begin with a slash.
local function crawl(origin, firstPath)
  local level, seen, count = { firstPath }, { [firstPath] = true }, 1
  local function visitPath(path)
    return visit(origin .. path)
  end
  while #level > 0 do
    local paths, pages =
      level, await(microtask.map(level, visitPath, { concurrency = CONCURRENCY }))
    level = {}
    for index, page in ipairs(pages) do
      print(paths[index], page.outcome)
      for link in page.text:gmatch 'href="(/[^"#]*)' do
        if not seen[link] and count < MAX_PAGES then
          level[#level + 1], seen[link], count = link, true, count + 1
        end
      end
    end
  end
end

if arg[1] then
  local origin, path = arg[1]:match "^(https?://[^/]+)(.*)"
  crawl(assert(origin, "the URL must begin with http:// or https://"), path ~= "" and path or "/")
else
  local site = net.listen({ port = 0 }, answer)
  crawl("http://127.0.0.1:" .. site.port, "/")
  site:close()
end
microtask.run()

--> /	200
--> /about	200
--> /flaky	200
--> /stuck	TimeoutError
--> /lost	404
