-- ARGV[1] holds a header, the limits and then the steps, as wire.go writes them.
local input, call, byte = ARGV[1], redis.call, string.byte
local now, earliest, latest, mustWrite, settles, usesSliding, usesBucket, usesWindow, limitCount, at =
  decode('>I7I7I7BBBBBB', input, 1)
if now == 0 then
  local time = call('TIME')
  now = time[1] * 1e6 + time[2]
end

-- Too late, the callers have given up. Too early, the calendar windows are the wrong
-- ones. If it is only that Go misjudged this clock, it will send the call again.
if now < earliest or now > latest then return {encode('>I7', now)} end

