-- Each step reads a key's value, changes the state and makes a new value. It is
-- one loop, because a function for each stage would need the state in a table.
local keys = KEYS
local found = call('MGET', unpack(keys)) -- false for a key of another type
local values, extended = {unpack(found)}, nil

-- A request is a run of checks, which are charged as they come. If one then
-- blocks it, the earlier ones are put back and the run starts again, blocked.
local start, blocked, undo, undoCount = at, false, nil, 0

local last, marks, skips = #input, nil, 0
while at <= last do
  while at <= last and byte(input, at) == MARK do
    local key, steps = byte(input, at + 1), byte(input, at + 3)
    at = at + 4
    start = at
    marks = marks or {}
    if marks[key] or (found[key] or '') ~= '' then skips = steps else marks[key] = true end
  end
  if at > last then break end
  local step, key, limit, cost = byte(input, at, at + 3)
  at = at + 4
  if cost == 255 then cost, at = decode('>I7', input, at) end
  local l, value = limits[limit], values[key]
  local plain = l.plain
  local keepsLog = not plain and l.keepsLog

  -- Read the state, without what has expired. Whatever is not ours reads as fresh.
  local size = value and #value or 0
  local form, kept, updated, expires, used, aux, era, logStart, more, changed
  high = 0
  low = 0
  if size == SHORT_SIZE and not keepsLog then
    local pendingSize
    form, kept, updated, expires, used, aux, era, high, low, pendingSize = decode(SHORT, value, 1)
    if form == WITH_MORE and era > 0 and era <= 65536 and pendingSize == 0 then
      era = era - 1
      high = high % 2 ^ 32
      logStart = size + 1
    end
  end
  if size >= HEAD_SIZE and not logStart then
    era = 0
    high = 0
    low = 0
    form, kept, updated, expires, used, aux, logStart = decode(HEAD, value, 1)
    if form == WITH_MORE then
      local time, carriedEra, allUsed = math.max(now, updated), nil, nil
      quotas = quotas or quotaFunctions(logFunctions())
      more, logStart, changed, carriedEra, allUsed = quotas.load(value, logStart, time, expires > time)
      era = carriedEra or 0
      used = allUsed or used
    end
  end
  local logSize = logStart and size + 1 - logStart
  if not logSize or form ~= PLAIN and form ~= WITH_MORE or expires > horizon or updated > horizon
    or logSize > 0 and (logSize % 11 ~= 0 or not keepsLog) then
    if value then found[key], values[key] = false, false end
    kept, updated, expires, more, changed = 0, 0, 0, nil, false
  end
  local time = updated > now and updated or now
  local live = expires > time
  if not live then
    expires, used, era, high, low = 0, 0, 0, 0, 0
    aux = keepsLog and '' or 0
  elseif keepsLog then
    local sum, log = logs.drop(time, math.huge, used, value, logStart, size)
    changed = changed or sum ~= used -- saved, so that no entry is walked over twice
    used = sum
    aux = log
  end

  -- A bucket that was written under another count is rewritten under this one.
  local written = l.rate and low ~= l.rate and low > 0 and step ~= RESET and (step == SETTLE or not (l.peeks or l.grants or l.blocks)) and low
  if written and (step ~= SETTLE or l.backdated) then
    expires, used = rescale(time, l.rate, expires, used)
    updated = time
    changed = true
  end

  local blocks = false
  if step == SETTLE then
    local chargedAt, chargeExpires, units, chargeAux, chargeEra, afterReceipt = decode('>I7I7I7I4I2', input, at)
    at = afterReceipt
    local receipt, current = {at = chargedAt, expires = chargeExpires, aux = chargeAux, units = units}, l
    local void = era ~= 0 and era ~= chargeEra
    if not l.backdated then
      if l.pends and not void then more = quotas.pend(more, chargeExpires, -units) end
      if written then current, receipt = afterChange(l, receipt, time, aux) end
      expires, used, aux = quotas.settle(current, time, units, cost, receipt, void, expires, used, aux)
    elseif chargeExpires > time then
      if l.blocks then
        more = quotas.block(more, math.min(chargeExpires, time + 2 * 366 * 86400e6))
      elseif cost > units then
        expires, used, aux = l.addPast(time, cost - units, receipt, expires, used, aux)
      elseif cost < units then
        receipt.aux = aux
        if l.anchored and chargedAt >= expires - l.period then receipt.expires = expires end
        expires, used, aux = quotas.settle({refund = l.refund, keepsLog = keepsLog}, time, units, cost, receipt, false, expires, used, aux)
      end
    end
    updated = time
    changed = skips == 0
    if skips > 0 then skips = skips - 1 end
  elseif step == RESET then
    values[key] = false
    changed = false
  elseif not plain and not l.peeks and (l.grants or l.blocks) then
    if not l.grants then
      more = quotas.block(more, time + l.lockout)
    elseif l.grant then
      expires, used, aux = l.grant(time, cost, expires, used)
    end
    if l.grants and l.lockout > 0 and more and more.locked == expires then
      more.locked = math.min(more.locked, time + l.lockout)
    end
    updated = time
    changed = true
  elseif more and more.locked > 0
    or not plain and cost > l.capacity and not (l.credits and cost <= l.capacity + high * 2 ^ 32 + low - used) then
    blocks = true -- Go sends "never" as a cost above any capacity
  elseif plain or not l.peeks then
    local room
    room, expires, used, aux = l.charge(time, blocked and 0 or cost, false, expires, used, aux)
    blocks = room < cost
    local touched = not blocks and not blocked
    if touched then
      if not plain and l.pends then more = quotas.pend(more, expires, cost) end
    elseif l.roomAt then
      touched, more, expires, used, aux = quotas.refuse(l, time, cost, room, more, expires, used, aux)
    end
    if touched then
      updated = time
      changed = true
    end
  end

  if blocks and not blocked and not l.advises and undoCount > 0 then
    for i = 1, undoCount, 2 do values[undo[i]] = undo[i + 1] end
    at = start
    blocked = true
  else
    blocked = blocked or blocks and not l.advises
    if changed then
      if step < LAST_CHECK then
        undo = undo or {0, 0, 0, 0}
        undo[undoCount + 1] = key
        undo[undoCount + 2] = values[key]
        undoCount = undoCount + 2
      end
      -- Moving a key's expiry costs more than all the rest, so a busy key's is
      -- moved a little further than it must be.
      local ends = expires > time and expires or time
      if more and more.locked > ends then ends = more.locked end
      if ends >= kept * 1e6 then
        kept = math.floor((live and ends + l.period / 16 or ends) / 1e6) + 1
        extended = extended or {}
        extended[key] = true
      end
      if expires == 0 then
        era, high, low = 0, 0, 0
      elseif not live and not keepsLog then
        era = time % 65521 + 1
      end
      if more and (more.locked > 0 or more.used > 0) or used >= 2 ^ 31 then
        quotas = quotas or quotaFunctions(logFunctions())
        values[key] = encode(HEAD, WITH_MORE, kept, updated, expires, math.min(used, 2 ^ 31 - 1), keepsLog and 0 or aux)
          .. quotas.dump(more, era, used) .. (keepsLog and aux or '')
      elseif keepsLog then
        values[key] = encode(HEAD, PLAIN, kept, updated, expires, used, 0) .. aux
      elseif era + high + low > 0 then
        values[key] = encode(SHORT, WITH_MORE, kept, updated, expires, used, aux, era + 1, high, low, 0)
      else
        values[key] = encode(HEAD, PLAIN, kept, updated, expires, used, aux)
      end
    end
    if step >= LAST_CHECK then
      start = at
      blocked = false
      undoCount = 0
    end
  end
end

-- A script that fails is not rolled back, so nothing was written until now.
if marks and next(marks) then
  call('SETRANGE', keys[next(marks)], '0', '')
  for key in pairs(marks) do call('SET', keys[key], '1', 'PX', MARK_LIFE) end
end

-- This write leaves a key that exists alone, and an empty one reads as fresh.
if mustWrite == 1 then call('SET', keys[1], '', 'NX', 'PX', '1') end

-- SETRANGE is the cheapest write, and keeps the expiry.
for i = 1, #keys do
  local old, new = found[i], values[i]
  if not new then
    if old then call('DEL', keys[i]) end
  elseif extended and extended[i] then
    call('SET', keys[i], new, 'PXAT', string.format('%d000', (decode('>I5', new, 2))))
  elseif old and new ~= old then
    if #new == #old then call('SETRANGE', keys[i], '0', new) else call('SET', keys[i], new, 'KEEPTTL') end
  end
  found[i] = old or ''
end

found[#keys + 1] = encode('>I7', now)
return found
