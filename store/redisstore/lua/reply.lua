-- Replies with the values as they were found, and then the time. readReply in wire.go
-- describes the two forms.
local joins = usesLog == 0
for i = 1, #keys do
  local value = found[i]
  if not value then
    found[i] = joins and '\0\0\0\0\0' or ''
  elseif joins and #value ~= SHORT_SIZE then
    found[i] = encode('>BI4', 0, #value) .. value
  end
end
found[#keys + 1] = encode('>I7', now)
return joins and table.concat(found) or found
