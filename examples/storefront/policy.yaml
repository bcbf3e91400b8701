# The limits of limits.go, as a policy file. policy_test.go registers the one name.
version: 1

client_ip:
  trusted_proxies: [10.0.0.0/8]
headers:
  dialect: none
  min_retry_after: 60s
refuse:
  body: {error: rate limit exceeded, detail: "too many requests, please try again later"}

layers:
  - name: admin
    limit: 1200/min (token bucket)
    routes: [/api/v1/admin/]
    charge_refused: true

  - name: login
    limit: 5/min (token bucket)
    routes: [POST /api/v1/auth/login]
    charge_refused: true

  - name: auth
    limit: 10/min (token bucket)
    routes: [/api/v1/auth/]
    except: [POST /api/v1/auth/login]
    charge_refused: true

  - name: seller
    limit: 120/min (token bucket)
    routes: [/api/v1/seller/]
    charge_refused: true

  - name: store
    limit: 300/min (token bucket)
    routes: [/api/v1/store/]
    charge_refused: true

  - name: locate
    limit: 20/min (token bucket)
    routes: [GET /api/v1/store/locate]
    charge_refused: true

  # All of a shop's visitors share its key, so one visitor's refusals must not count.
  - name: storefront-key
    limit: 100/min (token bucket)
    routes: [/api/v1/store/]
    key: header:X-API-Key
    when: storefront key
    overrides:
      - {caller: sfk_small, limit: 3}
    refuse:
      body: {error: rate_limit_exceeded, detail: "too many requests, please try again later"}
...
