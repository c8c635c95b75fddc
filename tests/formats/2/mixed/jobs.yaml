groups:
  main:
    count: 1
    tasks:
      app:
        command:
        - sleep
        - '600'
        env:
          CONF: ${var.conf} ${var.rootpw}
        resources:
          cpu: 100
          memory: 64
name: web
