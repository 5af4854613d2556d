-- Posts one file over and over. Arguments: its path, then header names and values.
function init(args)
  wrk.method = "POST"
  wrk.body = assert(io.open(args[1], "rb")):read("*a")
  for i = 2, #args, 2 do wrk.headers[args[i]] = args[i + 1] end
end

dofile(debug.getinfo(1, "S").source:match("@(.*/)") .. "report.lua")
