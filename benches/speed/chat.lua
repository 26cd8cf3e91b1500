-- Sends the requests that chat.py has written, in turn. A search must give ten memories of one end user.

searches, writes, wrong = 0, 0, 0
local threads, requests, sent, run = {}, {}, 0, ""

function setup(thread) table.insert(threads, thread) end

function init(args)
  run = args[3]
  for line in io.lines(args[1]) do
    local user, body = line:match("^(%S+) (.*)$")
    local headers = {["Content-Type"] = "application/json", Authorization = "Bearer " .. args[2], ["Memward-Actor"] = user}
    local head, tail = body:match("^(.-)@N@(.*)$")
    table.insert(requests, head and {headers, head, tail} or wrk.format("POST", nil, headers, body))
  end
end

function request()
  local next = requests[sent % #requests + 1]
  sent = sent + 1
  if type(next) == "string" then return next end
  return wrk.format("POST", nil, next[1], next[2] .. run .. "x" .. sent .. next[3])
end

function response(_, _, body)
  local owner, count, at = body:match('"actorId":"[^"]+"'), 0, 0
  while owner and at do
    at = body:find(owner, at + 1, true)
    count = count + (at and 1 or 0)
  end
  if count == 10 then
    searches = searches + 1
  elseif body == '{"data":{"remember":{"duplicate":false}}}' then
    writes = writes + 1
  else
    wrong = wrong + 1
  end
end

function done(summary)
  local thread = threads[1]
  local failed = summary.errors.read + summary.errors.timeout + thread:get("wrong")
  print(string.format('{"searches": %d, "writes": %d, "failed": %d}', thread:get("searches"), thread:get("writes"), failed))
end
