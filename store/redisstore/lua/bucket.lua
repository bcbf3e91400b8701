-- The token bucket. See limiter/bucket.go. A moment is two numbers, and stands
-- for ceil - slack/count microseconds.
local function buckets()
  local MAX_DEBT = 2 * 366 * 86400e6

  -- Returns the moment moved by the time that units take to refill: on if they
  -- are above 0, and back if below.
  local function shift(l, units, ceil, slack)
    local count = l.count
    if units >= 0 then
      local whole, part = mulDiv(units, l.period, count)
      ceil = ceil + whole
      slack = slack - part
    else
      local whole, part = mulDiv(-units, l.period, count)
      ceil = ceil - whole - 1
      slack = slack + part - count
    end
    if slack < 0 then return ceil + 1, slack + count end
    return ceil, slack
  end

  local function before(ceil, slack, otherCeil, otherSlack)
    return ceil < otherCeil or ceil == otherCeil and slack > otherSlack
  end

  local function fullAt(c, l)
    local slack = c.used
    return c.expires, slack < l.count and slack or l.count - 1
  end

  local function add(c, l, now, units)
    if l.count == 0 then return end
    if c.expires == 0 then
      c.expires = now
      c.aux = now % 2 ^ 32
    end
    local ceil, slack = shift(l, units, fullAt(c, l))
    if ceil > now + MAX_DEBT then
      ceil = now + MAX_DEBT
      slack = 0
    end
    c.expires = ceil
    c.used = slack
  end

  return {
    add = add,

    room = function(c, l, now)
      if c.expires == 0 then return l.capacity end
      local count, period = l.count, l.period
      local ceil, slack = fullAt(c, l)
      local missing, part = mulDiv(count, ceil - now - 1, period)
      part = part + count - slack + period - 1
      return l.capacity - missing - (part - part % period) / period
    end,

    roomAt = function(c, l, _, cost)
      return (shift(l, cost - l.capacity, fullAt(c, l)))
    end,

    addRefused = function(c, l, now, cost)
      local latest, latestSlack = shift(l, l.capacity - cost, now + l.period, 0)
      local ceil, slack = fullAt(c, l)
      if not before(ceil, slack, latest, latestSlack) then return end
      add(c, l, now, cost)
      if before(latest, latestSlack, c.expires, c.used) then
        c.expires = latest
        c.used = latestSlack
      end
    end,

    refund = function(c, l, now, receipt, units)
      if l.count == 0 then return end
      local refilled, refilledSlack = shift(l, -((c.aux - receipt.aux) % 2 ^ 32), receipt.expires - 1, 0)
      local alone, aloneSlack = shift(l, receipt.units, receipt.at, 0)
      if before(refilled, refilledSlack, alone, aloneSlack) then
        refilled = alone
        refilledSlack = aloneSlack
      end
      if refilled <= now then return end

      local full, fullSlack = fullAt(c, l)
      local ceil, slack = shift(l, -units, full, fullSlack)
      local least, leastSlack = shift(l, 0, full - (refilled - now), fullSlack - refilledSlack)
      if before(ceil, slack, least, leastSlack) then
        ceil = least
        slack = leastSlack
      end
      c.expires = ceil
      c.used = slack
      c.aux = (c.aux + units) % 2 ^ 32
    end,
  }
end

