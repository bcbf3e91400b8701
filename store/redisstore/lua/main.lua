-- ARGV[1] holds a header, the limits and then the steps, as wire.go writes them.
local input = ARGV[1]
local now, earliest, latest, saveAll, limitCount, at = decode('>I7I7I7I1I2', input, 1)
if now == 0 then
  local time = redis.call('TIME')
  now = time[1] * 1e6 + time[2]
end

-- Too late, the callers have given up. Too early, the midnights are the wrong
-- ones. If it is only that Go misjudged this clock, it will send the call again.
if now < earliest or now > latest then return encode('>I7', now) end

local limits = {}
for i = 1, limitCount do
  local kind, mode, count, capacity, period, lockout, after = decode('>I1I1I4I4I7I7', input, at)
  at = after
  local build = kind == 4 and buckets or kind == 3 and slidingWindows or (kind == 5 or kind == 6) and logs or windows
  local l = {methods = algorithm(build), count = count, capacity = capacity, period = period}
  if kind == 2 then l.anchored = true end
  if build == logs then l.keepsLog = true end
  if kind == 6 then l.inFlight = true end
  if kind >= 7 then
    l.midnights = {decode('>I7I7I7', input, at)}
    at = table.remove(l.midnights)
  end
  if lockout > 0 then l.lockout = lockout end
  if mode > 0 then -- the bits of limiter.Mode
    l.peek = mode % 2 >= 1
    l.advisory = mode % 4 >= 1
    l.chargeRefused = mode % 8 >= 4
    l.pends = mode % 16 >= 8 and lockout > 0
    l.renews = mode % 32 >= 16
  end
  limits[i] = l
end

local keys = KEYS
local found, states = redis.call('MGET', unpack(keys)), {}
for i = 1, #keys do
  local s = found[i] and load(found[i], now)
  if not s then
    s = {expires = 0, used = 0, aux = 0, updated = 0}
    found[i] = FRESH
  end
  states[i] = s
end

-- A request is a run of checks. They wait here for the verdict of its last.
local LAST_CHECK, SETTLE, RESET = 1, 2, 3
local waiting, count, blocked = {}, 0, false

while at <= #input do
  local step, key, limit, cost, after = decode('>I1I2I2I4', input, at)
  at = after
  local s, l = states[key], limits[limit]
  local time = s.updated > now and s.updated or now
  if l.keepsLog and not s.log then s.log = '' end

  if step == SETTLE then
    local chargedAt, expires, aux, units, afterReceipt = decode('>I7I7I4I4', input, at)
    at = afterReceipt
    settle(s, l, time, cost, {at = chargedAt, expires = expires, aux = aux, units = units})
  elseif step == RESET then
    states[key] = {expires = 0, used = 0, aux = 0, updated = 0, pruned = true}
  elseif cost > l.capacity or s.locked then -- Go sends a cost above any capacity for "never"
    blocked = blocked or not l.advisory
  elseif not l.peek then
    local room = l.methods.room(s, l, time)
    blocked = blocked or room < cost and not l.advisory
    waiting[count + 1] = s
    waiting[count + 2] = l
    waiting[count + 3] = time
    waiting[count + 4] = cost
    waiting[count + 5] = room
    count = count + 5
  end

  if step == LAST_CHECK then
    for i = 1, count, 5 do
      local s, l, time, cost, room = waiting[i], waiting[i + 1], waiting[i + 2], waiting[i + 3], waiting[i + 4]
      if blocked or room < cost then
        refuse(s, l, time, cost, room)
      else
        if cost > 0 then l.methods.add(s, l, time, cost) end
        if l.pends then pend(s, s.expires, cost) end
        s.updated = time
      end
    end
    count = 0
    blocked = false
  end
end

-- A script that fails is not rolled back, so nothing was written until now.
local seconds = {}
for i = 1, #keys do
  local s = states[i]
  if s.updated >= now or s.pruned or saveAll == 1 then
    local ends = s.locked and s.locked > s.expires and s.locked or s.expires
    if ends < s.updated then ends = s.updated end
    if ends == 0 then
      redis.call('DEL', keys[i])
    else
      ends = ends - ends % 1e6 + 1e6
      seconds[ends] = seconds[ends] or string.format('%d', ends / 1e6)
      redis.call('SET', keys[i], dump(s), 'EXAT', seconds[ends])
    end
  end
end

return encode('>I7', now) .. table.concat(found)
