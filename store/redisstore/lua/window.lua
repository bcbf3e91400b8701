-- Fixed windows: aligned, anchored and of the calendar. See limiter/window.go.
local function windows()
  local function add(c, l, now, units)
    if c.expires == 0 then
      c.expires = l.anchored and now + l.period or now - now % l.period + l.period
      if l.midnights then
        for i = #l.midnights, 1, -1 do
          if l.midnights[i] > now then c.expires = l.midnights[i] end
        end
      end
    end
    local used = c.used + units
    c.used = used < MAX_USED and used or MAX_USED
  end

  return {
    add = add,
    addRefused = add,

    room = function(c, l) return l.count - c.used end,

    roomAt = function(c) return c.expires end,

    refund = function(c, _, _, receipt, units)
      if c.expires ~= receipt.expires then return end
      c.used = c.used - units
      if c.used <= 0 then clear(c) end
    end,
  }
end

