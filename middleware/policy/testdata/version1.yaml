# Every field of version 1. Users have files like this, so it must keep its
# meaning: never edit it, and test a new field in another file.
version: 1

x-writes: &writes [POST, PUT]
x-account: &account
  key: bearer
  limit: 1/s

client_ip:
  trusted_proxies: [10.0.0.0/8, "2001:db8::/32"]
  trust_unix_socket: true
  header: Forwarded
  hops: 2
  ipv6_prefix: 56
headers:
  dialect: x-ratelimit
  reset: seconds
  min_retry_after: 2s
exempt:
  routes: [GET /healthz]
  ips: [198.51.100.0/24]
  when: internal
refuse: problem-details
expose_decision: true

layers:
  - name: address
    description: Café rules apply.
    limit: 300/min
    except: [/static/]
    except_methods: [OPTIONS]
    charge_refused: true
    on_failure: fail-open

  - name: rows
    <<: *account
    limit: 1000 per calendar month (Europe/Paris)
    scope: header:X-Tenant
    routes: [GET /export]
    require_key: true
    cost: rows
    settles: true
    limit_for: plan
    min_count: 10
    max_count: 5000
    on_failure: fail-closed
    refuse:
      status: 402
      content_type: text/plain
      body: Buy more rows.
    overrides:
      - {scope: north, caller: hunter2, limit: 2000}
      - sha256: 2bb80d537b1da3e38bd30361aa855686bde0eacd7162fef6a25fe97bf527a25b
        limit: unlimited

  - name: login
    limit: 5/15min (sliding log, lockout 1h)
    key: json:email
    per_ip: true
    routes:
      - POST /login
    count_if: [401, 403-404, 5xx]

  - name: uploads
    limit: 4 in flight (lease 10s)
    key: [cookie:session, query:folder]
    methods: *writes
    when: not internal
    cost: 2
    shadow: true
...
