-- Sends one request for each line of a file of presigned paths, and counts wrong answers. For one thread.
-- Arguments: METHOD PATHS_FILE BODY_FILE REPLY_LENGTH
local paths, reply_length, load_thread

function setup(thread)
  load_thread = thread
end

function init(args)
  wrk.method = args[1]
  paths = assert(io.open(args[2]))
  local body = assert(io.open(args[3], "rb")):read("*a")
  wrk.body = #body > 0 and body or nil
  reply_length = tonumber(args[4])
  wrong, last_wrong_status = 0, 0
end

function request()
  local path = paths:read()
  if not path then
    paths:seek("set")
    path = paths:read()
  end
  return wrk.format(nil, path)
end

function response(status, _, body)
  if status < 200 or status > 299 or #body ~= reply_length then
    wrong, last_wrong_status = wrong + 1, status
  end
end

function done(summary, latency)
  local errors = summary.errors
  print(string.format(
    '{"requests":%d,"microseconds":%d,"p99":%d,"wrong":%d,"last_wrong_status":%d,"socket_errors":%d}',
    summary.requests, summary.duration, latency:percentile(99),
    load_thread:get("wrong"), load_thread:get("last_wrong_status"),
    errors.connect + errors.read + errors.write + errors.timeout))
end
