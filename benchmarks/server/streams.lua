-- Posts frames of many sources in turn, each in order. Arguments: a file with one frame's readings
-- a line, the path that a source's number is added to, the number of sources, and how to send them.
local frames, sent = {}, 0

function init(args)
  for line in io.lines(args[1]) do frames[#frames + 1] = line end
  path, sources, kind = args[2], tonumber(args[3]), args[4]
end

function request()
  local source, step = sent % sources, math.floor(sent / sources)
  local readings = frames[(source % 1000 + step) % #frames + 1]
  sent = sent + 1
  if kind == "alone" then
    return wrk.format("POST", path .. source, nil, '{"readings":' .. readings .. "}")
  end
  local rest = '"time":' .. step .. ',"readings":' .. readings .. "}"
  if kind == "peer" then
    return wrk.format("POST", "/inference", nil, '{"source":"' .. path .. source .. '",' .. rest)
  end
  return wrk.format("POST", path .. source, nil, "{" .. rest)
end

dofile(debug.getinfo(1, "S").source:match("@(.*/)") .. "report.lua")
