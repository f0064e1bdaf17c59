-- PUTs COUNT keys, each once, and exits. For one thread.
-- Arguments: PATH_FORMAT COUNT STRIDE BODY
local format, count, stride
-- wrk asks for one request only to check it, and never sends that one.
local issued, stored = -1, 0

function init(args)
  format, count, stride = args[1], tonumber(args[2]), tonumber(args[3])
  wrk.method, wrk.body = "PUT", args[4]
end

function request()
  local number = math.max(issued, 0)
  issued = issued + 1
  if number >= count then
    -- A connection cannot rest, so it asks for something that changes nothing until the others are done.
    return wrk.format("GET", "/_nunatak/health")
  end
  return wrk.format(nil, string.format(format, number * stride))
end

function response(status, headers, body)
  if status ~= 200 then
    io.stderr:write(status, " ", body, "\n")
    os.exit(1)
  end
  if headers["etag"] then
    stored = stored + 1
    if stored >= count then
      os.exit(0)
    end
  end
end

function done()
  io.stderr:write("only some of the objects were stored in time\n")
  os.exit(1)
end
