# The limits of main.go, as a policy file.
version: 1

headers:
  reset: seconds

layers:
  - name: read
    limit: 200/min (fixed window)
    key: query:apiKey
    except_methods: &writes [POST, PUT, PATCH, DELETE]

  - name: write
    limit: 100/min (fixed window)
    key: query:apiKey
    methods: *writes
...
