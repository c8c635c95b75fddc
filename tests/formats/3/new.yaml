groups:
  main:
    count: 2
    tasks:
      app:
        command:
        - sleep
        - '600'
        env:
          V: '2'
        resources:
          cpu: 100
          memory: 64
name: web
---
allow_waiting: true
groups:
  main:
    tasks:
      app:
        command:
        - sleep
        - '600'
        env: {}
        resources:
          cpu: 700
          memory: 64
name: crawl
priority: 10
---
groups:
  main:
    tasks:
      app:
        command:
        - sleep
        - '600'
        env: {}
        resources:
          cpu: 200
          memory: 64
      init:
        command:
        - sleep
        - '600'
        lifecycle: prestart
        resources:
          cpu: 500
          memory: 64
name: burst
---
groups:
  main:
    restart:
      attempts: 5
    tasks:
      app:
        command:
        - sleep
        - '600'
        env: {}
        resources:
          cpu: 50
          memory: 64
name: tuned
