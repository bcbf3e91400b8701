-- A state is a counter with the time of its last change. One that has them
-- also holds log, locked and pending. See limiter/state.go, and wire.go for
-- the two forms in which a state is stored.
local SHORT, SHORT_SIZE = '>I1I7I7I4I4', 23
local LONG, LONG_SIZE = '>I1I7I7I4I4I7I7I4I4I4', 49
local FRESH = '\0'

-- No state that this script writes reaches further ahead.
local HORIZON = 4 * 366 * 86400e6

local built = {}
local function algorithm(build)
  local methods = built[build] or build()
  built[build] = methods
  return methods
end

-- Returns the state in a value, without what has expired, or nil if the value
-- is not one of ours.
local function load(value, now)
  if #value == SHORT_SIZE then
    local form, expires, updated, used, aux = decode(SHORT, value, 1)
    if form ~= 1 or expires > now + HORIZON or updated > now + HORIZON then return nil end
    if expires <= now or expires <= updated then return {expires = 0, used = 0, aux = 0, updated = updated} end
    return {expires = expires, used = used, aux = aux, updated = updated}
  end

  if #value < LONG_SIZE then return nil end
  local form, expires, updated, used, aux, locked, pendingExpires, pendingUsed, entries, pendingEntries =
    decode(LONG, value, 1)
  local logEnd = LONG_SIZE + entries * 11
  if form ~= 2 or #value ~= logEnd + pendingEntries * 11 or max(expires, updated, locked) > now + HORIZON then
    return nil
  end
  if updated > now then now = updated end
  local s = {expires = expires, used = used, aux = aux, updated = updated, log = '', locked = locked > now and locked}
  if expires <= now then
    clear(s)
    return s
  end
  if entries > 0 then
    s.log = string.sub(value, LONG_SIZE + 1, logEnd)
    s.pruned = algorithm(logs).drop(s, now, math.huge) -- saved, so that no entry is walked over twice
  end
  if pendingExpires > now then
    s.pending = {expires = pendingExpires, used = pendingUsed, log = string.sub(value, logEnd + 1)}
    s.pruned = algorithm(logs).drop(s.pending, now, math.huge) or s.pruned
  end
  return s
end

local function dump(s)
  local log, pending = s.log or '', s.pending
  if log == '' and not pending and not s.locked then
    return encode(SHORT, 1, s.expires, s.updated, s.used, s.aux)
  end
  pending = pending or {expires = 0, used = 0, log = ''}
  return encode(LONG, 2, s.expires, s.updated, s.used, s.aux, s.locked or 0,
    pending.expires, pending.used, #log / 11, #pending.log / 11) .. log .. pending.log
end

-- Adds units to the pending log, or takes them away if below 0.
local function pend(s, expires, units)
  s.pending = s.pending or {expires = 0, used = 0, log = ''}
  algorithm(logs).change(s.pending, expires, units)
end

-- Applies what a refused request does to a state that had this much room.
local function refuse(s, l, now, cost, room)
  if l.chargeRefused then
    if cost > 0 or l.keepsLog then l.methods.addRefused(s, l, now, cost) end
    s.updated = now
  end
  if l.lockout and room + (s.pending and s.pending.used or 0) < cost then
    s.locked = max(now + l.lockout, l.methods.roomAt(s, l, now, cost))
    s.updated = now
  end
end

local function settle(s, l, now, final, receipt)
  local charged = receipt.units
  s.updated = now
  if l.pends then pend(s, receipt.expires, -charged) end
  local back = l.renews and charged or charged - final
  if back > 0 and s.expires ~= 0 then
    l.methods.refund(s, l, now, receipt, back)
    if s.expires <= now then clear(s) end
  end
  local more = l.renews and charged or final - charged
  if more > 0 then l.methods.add(s, l, now, more) end
  if s.expires == 0 then s.pending = nil end
end

