-- Runs the steps in order. Each reads its key's state, changes it and writes it back
-- to values, where a later step on the same key finds it.
--
-- Takes   the input and the keys.
-- Leaves  found, the keys' values as they were, and values, as they are to be. Both
--         have false for a key without a state.
--         extended, the keys whose expiry must move, and newMarks, those that are to
--         be marked. Each is a set of positions, or nil.
local keys = KEYS
local found = call('MGET', unpack(keys)) -- false for a key of another type
local values, extended, newMarks = {unpack(found)}, nil, nil

local at, last = limitsAt + limitCount * LIMIT_SIZE, #input
local MARKED = '1' -- the value of a mark
local loaded -- the number of the limit at hand
local limits = limitCount > 1 and #keys > limitCount and {} -- those read so far, if they are likely to come again
local skips = 0 -- how many more settlements are repeats

-- A request is a run of checks, which are charged as they come. If one then refuses
-- it, the earlier ones are put back and the run starts again, as refused. undo has
-- their keys and values in turn.
local requestAt, refused, undo, undoCount = at, false, nil, 0

while at <= last do
  local step, key, limit, cost = byte(input, at, at + 3)
  at = at + 4
  if cost == 255 then cost, at = decode('>I7', input, at) end
  local live, changed, refuses

  if step == MARK then
    --include mark.lua
  else
    if limit ~= loaded then
      --include limit.lua
    end
    --include read.lua
    --include rescale.lua
    if step <= LAST_CHECK then
      --include check.lua
    elseif step == SETTLE then
      --include settle.lua
    else -- a reset
      values[key] = false
      changed = false
    end
  end

  if refuses and not refused and undoCount > 0 then
    for i = 1, undoCount, 2 do values[undo[i]] = undo[i + 1] end
    at = requestAt
    refused = true
  else
    if changed then
      if step < LAST_CHECK then
        undo = undo or {0, 0, 0, 0}
        undo[undoCount + 1] = key
        undo[undoCount + 2] = values[key]
        undoCount = undoCount + 2
      end
      --include write.lua
    end
    if step < LAST_CHECK then
      refused = refused or refuses
    else
      requestAt = at
      refused = false
      undoCount = 0
    end
  end
end
