-- Rewrites a bucket that was written under another count, if the step may charge it.
--
-- Takes   step, and the state and the limit at hand.
-- Leaves  the same units missing, to refill at the limit's count, and changed.
--         stale if the bucket stays under the other count.
local stale = kind == TOKEN_BUCKET and low ~= count and low > 0 and count > 0
if stale and (step == SETTLE and backdated or step <= LAST_CHECK and not (peeks or grants or blocks)) then
  local whole, part = mulDiv(low, expires - time, count)
  part = part - math.min(used, low - 1)
  used = -part % count
  expires = time + whole + (part + used) / count
  if expires > time + MAX_DEBT then
    expires = time + MAX_DEBT
    used = 0
  end
  low = count
  updated = time
  changed, stale = true, false
end
