-- The sliding window. See limiter/sliding.go.
local function slidingWindows()
  -- Returns the units of the window before now's and of now's, and the end of now's.
  local function around(c, l, now)
    local expires, period = c.expires, l.period
    if now < expires - period then return c.aux, c.used, expires - period end
    if expires == 0 then return 0, 0, now - now % period + period end
    return c.used, 0, expires
  end

  local function add(c, l, now, units)
    local previous, current, ends = around(c, l, now)
    local used = current + units
    c.expires = ends + l.period
    c.used = used < MAX_USED and used or MAX_USED
    c.aux = previous
  end

  return {
    add = add,

    room = function(c, l, now)
      local previous, current, ends = around(c, l, now)
      if previous == 0 then return l.count - current end
      local weight, remainder = mulDiv(previous, ends - now, l.period)
      return l.count - current - weight - (remainder > 0 and 1 or 0)
    end,

    roomAt = function(c, l, now, cost)
      local previous, current, ends = around(c, l, now)
      if current + cost > l.count then
        return ends + l.period - mulDiv(l.count - cost, l.period, current)
      end
      return ends - mulDiv(l.count - current - cost, l.period, previous)
    end,

    addRefused = function(c, l, now, cost)
      local _, current, ends = around(c, l, now)
      local headroom = mulDiv(l.count - cost, l.period, ends - now) - current
      if headroom > 0 then add(c, l, now, min(cost, headroom)) end
    end,

    refund = function(c, l, _, receipt, units)
      if receipt.expires == c.expires then
        c.used = max(c.used - units, 0)
      elseif receipt.expires == c.expires - l.period then
        c.aux = max(c.aux - units, 0)
      end
      if c.used == 0 then
        c.expires = c.expires - l.period
        c.used = c.aux
        c.aux = 0
      end
      if c.used == 0 then clear(c) end
    end,
  }
end

