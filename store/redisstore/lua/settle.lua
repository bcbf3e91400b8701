-- One settlement. See State.Settle in limiter/state.go, and limiter/backdate.go.
--
-- Takes   the final cost, the receipt that follows in the input, the state and the
--         limit at hand, stale and skips.
-- Leaves  the state as settled and changed, unless the settlement is a repeat.
local chargedAt, chargeExpires, charged, chargeAux, chargeEra, after = decode('>I7I7I7I4I2', input, at)
local receipt = {at = chargedAt, expires = chargeExpires, aux = chargeAux, units = charged}
at = after
updated = time
changed = skips == 0

if skips > 0 then
  skips = skips - 1
elseif not backdated then
  local void = era ~= 0 and era ~= chargeEra -- the count has begun again since
  if not void then pend(chargeExpires, -charged) end
  if stale then
    receipt = bucket.takeWrittenCount(receipt)
    loaded = nil -- count is no longer the limit's
  end
  if renews then
    refund(charged, receipt)
    if charged > 0 then add(charged) end
  elseif cost > charged then
    add(cost - charged)
  elseif not void then
    refund(charged - cost, receipt)
  end
elseif chargeExpires > time then
  if blocks then
    lockedUntil = math.max(lockedUntil, math.min(chargeExpires, time + MAX_DEBT))
  elseif cost > charged then
    pend(chargeExpires, -charged)
    algorithm.addPast(cost - charged, receipt)
    if charged == 0 and expires ~= 0 then pend(math.min(chargeExpires, time + MAX_DEBT), cost) end
  else
    pend(chargeExpires, -charged)
    receipt.aux = aux
    if kind == ANCHORED_WINDOW and chargedAt >= expires - period then
      receipt.expires = expires -- another process opened the window first
    end
    refund(charged - cost, receipt)
  end
end
