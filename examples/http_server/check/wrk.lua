-- Load for wrk that also checks the replies:  wrk -s wrk.lua -c 256 -d 30s http://127.0.0.1:PORT
--
-- One request in a thousand swaps between two sets of taps. wrk does not say which request a reply answers, so
-- each reply must be that for one of the signals under one of the sets. http_server_check is stricter.
-- Use a fresh server: until the first swap, taps that another client left behind count as wrong replies.

local ffi = require("ffi")

local function floats(count, value_at)
  local values = ffi.new("float[?]", count)
  for i = 0, count - 1 do values[i] = value_at(i) end
  return ffi.string(values, 4 * count)
end

-- The first set is the one that the server starts with. All the sums are exact.
local sets = {function(k) return 1 / 16 end, function(k) return k + 1 end}
local filters, swaps, right, threads = {}, {}, {}, {}
local sent = 0
matched, swapped, refused, wrong = 0, 0, 0, 0

function setup(thread) table.insert(threads, thread) end

function init()
  for id = 1, 64 do
    local function sample(n) return (n * id + id) % 101 end
    filters[id] = wrk.format("POST", "/filter", nil, floats(1024, sample))
    for _, tap in ipairs(sets) do
      right[floats(1024, function(n)
        local sum = 0
        for k = 0, math.min(n, 15) do sum = sum + tap(k) * sample(n - k) end
        return sum
      end)] = true
    end
  end
  for id, tap in ipairs(sets) do swaps[id] = wrk.format("PUT", "/taps", nil, floats(16, tap)) end
end

function request()
  sent = sent + 1
  if sent % 1000 == 0 then return swaps[sent / 1000 % #swaps + 1] end
  return filters[sent % #filters + 1]
end

function response(status, headers, body)
  if status == 200 and right[body] then
    matched = matched + 1
  elseif status == 204 then
    swapped = swapped + 1
  elseif status == 503 or status == 504 then
    refused = refused + 1
  else
    wrong = wrong + 1
  end
end

function done()
  local function total(name)
    local sum = 0
    for _, thread in ipairs(threads) do sum = sum + thread:get(name) end
    return sum
  end
  print(("%d replies matched, %d were wrong; %d swaps; %d got 503 or 504"):format(
    total("matched"), total("wrong"), total("swapped"), total("refused")))
  if total("wrong") > 0 or total("matched") == 0 then os.exit(1) end
end
