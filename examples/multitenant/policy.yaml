# The limits of limits.go, as a policy file. policy_test.go registers the names.
version: 1

headers:
  reset: unix-on-refusal

layers:
  - name: integration
    limit: 120/min (anchored window)
    scope: tenant
    key: caller
    when: integration
    min_count: 1
    max_count: 600
    overrides:
      - {scope: north, caller: bi, limit: 900}
      - {scope: north, caller: cron, limit: 2}

  - name: user
    limit: 60/min (anchored window)
    scope: tenant
    key: caller
    when: user

  - name: tenant
    limit: 600/min (anchored window)
    key: tenant
    when: has tenant

  - name: heavy
    limit: 30/min (anchored window)
    scope: tenant
    key: caller
    when: has caller
    routes:
      - GET /api/v1/search
      - GET /api/v1/lookup
      - GET /api/v1/documents/{id}/files/{file}/download
      - POST /api/v1/documents
      - /api/v1/uploads/
      - POST /api/v1/documents/{id}/files
      - PUT /api/v1/documents/{id}/files
      - PATCH /api/v1/documents/{id}/files
      - DELETE /api/v1/documents/{id}/files
      - POST /api/v1/files/{file}/uploads
      - PUT /api/v1/files/{file}/uploads
      - PATCH /api/v1/files/{file}/uploads
      - DELETE /api/v1/files/{file}/uploads

  - name: login
    limit: 5/min (anchored window)
    key: json:email
    per_ip: true
    routes: [POST /api/v1/login]
...
