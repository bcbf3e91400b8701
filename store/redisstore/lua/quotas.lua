-- What checks and settlements of any algorithm share. See limiter/state.go.

-- Adds units to the counter, whether or not they fit.
function add(units, tick)
  local force, room = true, nil
  --include charge.lua
end

-- Adds units to the pending charges, or takes them away if below 0. They are kept
-- only for provisional checks under a limit with a lockout.
function pend(moment, units)
  if not provisional or lockout == 0 then return end
  pendingExpires, pendingUsed, pendingLog = changeEntry(moment, units, pendingExpires, pendingUsed, pendingLog)
end

-- Gives back units of the receipt's charge, as far as they still count.
function refund(units, receipt)
  if units == 0 or expires == 0 then return end
  algorithm.refund(units, receipt)
  if expires <= time then expires, used, aux, high, low, log = 0, 0, 0, 0, 0, '' end
end
