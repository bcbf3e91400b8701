# The gateway's own policy. To see a change apply, start it with -policy and a
# copy of this file, and edit the copy.
version: 1

exempt:
  routes: [GET /healthz]

layers:
  # Nobody has checked the API keys below, so a caller could invent one for each
  # request. This layer holds whatever they send.
  - name: address
    limit: 300/min

  - name: key
    description: Ask us if you need more.
    limit: 60/min (token bucket, burst 10)
    key: header:X-API-Key
    when: has header:X-API-Key
    overrides:
      - caller: demo-small
        limit: 3/min
      # printf %s demo-large | sha256sum
      - sha256: b475a369d2f010589a614f202e7bcb49d7d3daf4cb4ba1efa4fc68fbb985dcfe
        limit: 240/min

  - name: search
    limit: 20/min
    routes: [GET /search]

  - name: writes
    limit: 1000 per calendar day (UTC)
    methods: [POST, PUT, PATCH, DELETE]
    shadow: true
...
