-- Saves the keys.
--
-- Takes   found, values, extended and newMarks.
-- Leaves  Redis holding the values and the marks.

-- The marks go first, so that a call that fails halfway is never settled twice. The
-- empty SETRANGE writes nothing. It fails the call if the counters could not be saved,
-- since a mark would then drop settlements that were never made.
if newMarks then
  call('SETRANGE', keys[next(newMarks)], '0', '')
  for key in pairs(newMarks) do call('SET', keys[key], MARKED, 'PX', string.format('%d', MARK_LIFE)) end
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
end
