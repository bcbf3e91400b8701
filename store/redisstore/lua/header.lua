-- ARGV[1] holds a header, the limits and then the steps, as wire.go writes them.
-- needsAll is 1 if some step does more than charge what fits.
local input, call, byte = ARGV[1], redis.call, string.byte
local now, earliest, latest, mustWrite, needsAll, usesWindow, usesSliding, usesBucket, usesLog, limitCount, limitsAt =
  decode('>I7I7I7BBBBBBB', input, 1)
if now == 0 then
  local clock = call('TIME')
  now = clock[1] * 1e6 + clock[2]
end

-- Too late, the callers have given up. Too early, the calendar windows are the wrong
-- ones. If it is only that Go misjudged this clock, it will send the call again.
if now < earliest or now > latest then return encode('>I7', now) end
