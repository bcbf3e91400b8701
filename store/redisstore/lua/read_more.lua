-- Reads the "more" of a value that is not short.
--
-- Takes   value, its head, and logAt just after that.
-- Leaves  the lockout and the pending charges, and what the carriers hold if there
--         are any. logAt is moved past all that, or is nil if the value is not ours.
local locked, ends, sum, logSize, first
if size >= HEAD_SIZE + MORE_SIZE then locked, ends, sum, logSize, first = decode(MORE, value, logAt) end

if not first or locked > horizon or logSize % ENTRY_SIZE ~= 0 or first + logSize > size + 1 then
  logAt = nil
else
  logAt = first + logSize
  if logSize >= CARRIERS_SIZE then
    local carriedEra, detailHigh, units, usedTop, detailLow, _, usedRest = decode(CARRIERS, value, first)
    if units == 0 then
      era = carriedEra % 65536
      used = math.min(usedTop % 256 * 2 ^ 48 + usedRest, 4e15)
      high = detailHigh
      low = detailLow
      first = first + CARRIERS_SIZE
    end
  end

  time = math.max(now, updated)
  if locked > time then lockedUntil = locked end
  if ends > time and expires > time then
    pendingExpires = ends
    if dropEntries then
      pendingUsed, pendingLog = dropEntries(math.huge, sum, value, first, logAt - 1)
      changed = pendingUsed ~= sum
    else -- no step of this call looks at the pending charges, so they are only kept
      pendingUsed = sum
      pendingLog = string.sub(value, first, logAt - 1)
    end
  end
end
