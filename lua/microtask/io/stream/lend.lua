-- Handing a stream to a child process.

--- Gives a stream's descriptor for a child process. Bytes that we hold could not go with it.
---@param stream microtask.Stream
---@param isInput boolean the child will read it
---@return integer? descriptor
---@return string? problem
return function(stream, isInput)
  local transport, reader = stream.transport, stream.reader
  if stream.closing or not transport.lend or stream.writer and stream.writer.isShut then
    return nil, "the stream is closed, or has no descriptor"
  elseif not transport[isInput and "isReadable" or "isWritable"] then
    return nil, "the stream is not open for " .. (isInput and "reading" or "writing")
  elseif reader and reader:isWanted() or stream.writer and stream.writer.current then
    return nil, "a read or a write is waiting on the stream"
  elseif reader and stream.sharesPosition then
    reader:hold()
    reader:release()
  elseif reader and reader.buffer.size > 0 or transport.holdsBytes then
    return nil, "the stream holds bytes that the child would miss; use pipeTo"
  end
  local descriptor = transport:lend()
  return descriptor, not descriptor and "an earlier read of the file has yet to end" or nil
end
