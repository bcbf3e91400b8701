-- A mark says whether the settlements after it have been made before.
--
-- Takes   key, and in cost the number of those settlements.
-- Leaves  skips if they are repeats, and otherwise the key in newMarks.
if found[key] and found[key] ~= '' then -- an empty value is from mustWrite
  found[key] = MARKED
  values[key] = MARKED
  skips = cost
elseif newMarks and newMarks[key] then
  skips = cost
else
  newMarks = newMarks or {}
  newMarks[key] = true
end
