-- The twin of limiter.State in Go. It makes the same changes to a state and works
-- out no results: it replies with the states as it found them, and Go replays the
-- call on those.
--
-- script.go replaces each "--include" line with the file that it names, and each
-- name in capitals that no file defines with its number. To follow a call, start at
-- steps.lua.
--
-- Redis builds every function and table anew on each call. So the stages of a step
-- are files and not functions, the state at hand is plain variables, and what few
-- calls need is built only by those. Nothing assigns several variables from one
-- another at once, which miniredis gets wrong.

-- The call, and the variables that all the rest works on.
--include codec.lua
--include header.lua
--include state.lua
--include math.lua

local changeEntry, dropEntries
if usesLog == 1 or needsAll == 1 then
  --include entries.lua
end

-- Beyond charge.lua, each algorithm has these methods of limiter/counter.go. They
-- change the state at hand in place.
--
--   roomAt(cost)             returns when a cost that does not fit now will
--   addRefused(cost)         charges a refusal
--   addPast(units, receipt)  charges what was admitted at the receipt's time
--   refund(units, receipt)   gives units back
local add, pend, refund, window, sliding, bucket, logs
if needsAll == 1 then
  --include quotas.lua
  if usesWindow == 1 then
    --include window.lua
  end
  if usesSliding == 1 then
    --include sliding.lua
  end
  if usesBucket == 1 then
    --include bucket.lua
  end
  if usesLog == 1 then
    --include log.lua
  end
end

-- The work. A script that fails is not rolled back, so only the last part writes.
--include steps.lua
--include save.lua
--include reply.lua
