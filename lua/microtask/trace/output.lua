-- What a recorded program and its workers print.

local output = require "microtask.base.output"
local plain = require "microtask.trace.plain"

--- A host may have built the library without workers.
local hasThreads, threads = pcall(require, "microtask.worker.threads")

local NONE = {}

---@class microtask.TraceOutput
---@field collect fun() takes what workers have printed since the last time
---@field stop fun()

---@param note fun(text: string, kind: "stderr"|"worker"|nil)
---@return microtask.TraceOutput
return function(note)
  local filters = {}
  local function hear(text, stream)
    filters[stream] = filters[stream] or plain.newFilter()
    text = filters[stream](text)
    if text ~= "" then
      note(text, stream ~= "stdout" and stream or nil)
    end
  end
  local transcript, stopListening = hasThreads and threads.openTranscript(), output.listen(hear)
  return {
    collect = function()
      local texts = transcript and threads.readTranscript(transcript)
      for _, text in ipairs(texts or NONE) do
        hear(text, "worker")
      end
    end,
    stop = function()
      stopListening()
      if transcript then
        threads.closeTranscript(transcript)
      end
    end,
  }
end
