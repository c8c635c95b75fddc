groups:
  main:
    count: 2
    tasks:
      app:
        command:
        - sleep
        - '600'
        env:
          V: '1'
        resources:
          cpu: 100
          memory: 64
name: web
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
          cpu: 50
          memory: 64
name: gone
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
          cpu: 50
          memory: 64
name: tuned
