-- The token bucket. See limiter/bucket.go. A moment is two numbers, and stands
-- for ceil - slack/count microseconds. The count that it was written under is low.
local rescale = usesBucket == 1 and function(now, to, expires, used)
  local whole, part = mulDiv(low, expires - now, to)
  part = part - math.min(used, low - 1)
  local slack = -part % to
  local ceil, latest = now + whole + (part + slack) / to, now + 2 * 366 * 86400e6
  low = to
  if ceil > latest then return latest, 0 end
  return ceil, slack
end

local tokenBucket = usesBucket == 1 and function(all, count, period, capacity)
  local function charge(now, units, force, expires, used, aux)
    if count == 0 then return 0, expires, used, aux end
    local room, slack = capacity, used < count and used or count - 1
    if expires ~= 0 then
      local missing, part = mulDiv(count, expires - now - 1, period)
      part = part + count - slack + period - 1
      room = room - missing - (part - part % period) / period
    end
    if units == 0 or room < units and not force then return room, expires, used, aux end
    if expires == 0 then
      expires = now
      aux = now % 2 ^ 32
    end
    low = count
    local whole, part = mulDiv(units, period, count)
    if part > slack then
      whole = whole + 1
      slack = slack + count
    end
    local latest = now + 2 * 366 * 86400e6 -- the most that a bucket is overdrawn
    if expires + whole > latest then return room, latest, 0, aux end
    return room, expires + whole, slack - part, aux
  end
  if not all then return charge end

  -- Returns the moment moved by the time that units take to refill: on if they
  -- are above 0, and back if below.
  local function shift(units, ceil, slack)
    if units >= 0 then
      local whole, part = mulDiv(units, period, count)
      ceil = ceil + whole
      slack = slack - part
    else
      local whole, part = mulDiv(-units, period, count)
      ceil = ceil - whole - 1
      slack = slack + part - count
    end
    if slack < 0 then return ceil + 1, slack + count end
    return ceil, slack
  end

  local function fullAt(expires, used) return expires, math.min(used, count - 1) end

  local function before(ceil, slack, otherCeil, otherSlack)
    return ceil < otherCeil or ceil == otherCeil and slack > otherSlack
  end

  local function later(ceil, slack, otherCeil, otherSlack)
    if before(ceil, slack, otherCeil, otherSlack) then return otherCeil, otherSlack end
    return ceil, slack
  end

  local function roomAt(_, cost, expires, used)
    return (shift(cost - capacity, fullAt(expires, used)))
  end

  local function addRefused(now, cost, expires, used, aux, units)
    local latest, latestSlack = shift(capacity - cost, now + period, 0)
    local full, fullSlack = fullAt(expires, used)
    if not before(full, fullSlack, latest, latestSlack) then return expires, used, aux end
    local _, ceil, slack, refunded = charge(now, units or cost, true, full, fullSlack, aux)
    if before(ceil, slack, latest, latestSlack) then return ceil, slack, refunded end
    return latest, latestSlack, refunded
  end

  local function refilledAt(receipt, aux)
    local queued, queuedSlack = shift(-((aux - receipt.aux) % 2 ^ 32), receipt.expires - 1, 0)
    return later(queued, queuedSlack, shift(receipt.units, receipt.at, 0))
  end

  local function refund(now, units, receipt, expires, used, aux)
    if count == 0 then return expires, used, aux end
    local refilled, refilledSlack = refilledAt(receipt, aux)
    if refilled <= now then return expires, used, aux end
    local full, fullSlack = fullAt(expires, used)
    local least, leastSlack = shift(0, full - (refilled - now), fullSlack - refilledSlack)
    local ceil, slack = later(least, leastSlack, shift(-units, full, fullSlack))
    return ceil, slack, (aux + units) % 2 ^ 32
  end

  local function addPast(now, units, _, expires, used, aux)
    if count == 0 then return expires, used, aux end
    return addRefused(now, 1, expires, used, aux, units)
  end

  return charge, roomAt, addRefused, refund, nil, refilledAt, addPast
end

-- Returns l at the count that the bucket is written under, for settling a charge from
-- before that change, and what then stands for the charge's receipt.
local afterChange = usesBucket == 1 and settles == 1 and function(l, receipt, now, aux)
  local MOST, faster = 2 * 366 * 86400e6, math.max(l.rate, low)
  if low > l.rate then receipt.expires = receipt.at + mulDiv(l.rate, math.max(receipt.expires - receipt.at, 0), low) end
  local refilled = select(6, tokenBucket(true, faster, l.period, 0))(receipt, aux)
  local left = math.min((mulDiv(faster, math.min(math.max(refilled - now, 0), MOST), low)), MOST)
  local charge, _, _, refund = tokenBucket(true, low, l.period, 0)
  return {charge = charge, refund = refund, renews = l.renews}, {at = 0, expires = now + left + 1, aux = aux, units = 0}
end

